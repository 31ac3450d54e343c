// Programs ask the SA for one path in several shapes. This says which cached answers serve a request, and how to ask.
#pragma once

#include "client/client.hpp"
#include "ibacm/request.hpp"

namespace sacache::ibacm {

class Question {
public:
    // `path` names a destination, and is zero where it leaves a field open. The answer must be in the partition of
    // `unnamed`, if there is one, but a first query may leave that to the SA.
    Question(const ibv_path_record& path, std::optional<PKey> unnamed, const PortState& port);

    // The Get that names all that the request asks for.
    const QueryKey& exact() const { return exact_; }
    // What to ask the agent first. For a path with no further components, it is the shape that serves all others.
    QueryKey preferred() const;
    // Whether an answer to any shape serves the request. If not, exact() has to be asked.
    bool accepts(const ibv_path_record& path) const;

    struct Cached {
        QueryKey key;
        ibv_path_record path;
    };
    // The first acceptable answer that has(key, answer) finds, under any shape.
    template <class Has>
    std::optional<Cached> find(Has has) const
    {
        for (const Shape shape : {Shape::preferred, Shape::get, Shape::exact, Shape::table_of_one, Shape::table}) {
            const QueryKey key = key_in(shape);
            Answer answer{};
            if (!asks_for_one_path(key, lmc_) || !has(key, answer) || answer.is_spilled())
                continue;
            if (const auto path = load<ibv_path_record>(answer.record.data()); shape == Shape::exact || accepts(path))
                return Cached{key, path};
        }
        return {};
    }

private:
    // `get` is libibmad's, and `table` saquery's.
    enum class Shape { preferred, get, exact, table_of_one, table };

    QueryKey key_in(Shape shape) const;

    // Without Reversible and the unnamed P_Key, which an answer shows.
    PathQuery loose_;
    QueryKey exact_;
    std::optional<PKey> unnamed_;
    unsigned lmc_;
};

// What the SA's response to a path query means for a client of ibacm. It is not BUSY.
Result result_of(MadView response);

} // namespace sacache::ibacm
