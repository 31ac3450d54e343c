#pragma once

#include <boost/intrusive/set.hpp>

namespace sacache {

// A place in a SortedBy. An object that is destroyed leaves the set.
using SetHook = boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T, auto field>
struct FieldOf {
    using type = std::remove_cvref_t<decltype(std::declval<T>().*field)>;
    const type& operator()(const T& item) const { return item.*field; }
};

// Objects in the order of a field, and in the order of insertion where it is equal. It owns none of them.
template <class T, SetHook T::*hook, auto field>
using SortedBy = boost::intrusive::multiset<T, boost::intrusive::member_hook<T, SetHook, hook>,
                                            boost::intrusive::key_of_value<FieldOf<T, field>>,
                                            boost::intrusive::constant_time_size<false>>;

} // namespace sacache
