// The time and the instructions of a hit, beside the floor, opasadb and another build.
#include "bench/meter.hpp"
#include "bench/parts.hpp"
#include "support/fake/fake_fabric.hpp"

#include <filesystem>

namespace sacache::test {
namespace {

// While it lives, rigs start the programs of the build under `prefix`, unless that is empty.
class TestedBuild {
public:
    explicit TestedBuild(const std::string& prefix)
    {
        if (prefix.empty())
            return;
        preload_.clear();
        for (const auto& file : std::filesystem::recursive_directory_iterator(prefix))
            if (file.path().filename() == "libsacache-preload.so")
                preload_ = file.path();
        require(!preload_.empty(), "there is no libsacache-preload.so under " + prefix);
        setenv(tested_prefix_variable, prefix.c_str(), 1);
    }
    TestedBuild(const TestedBuild&) = delete;
    TestedBuild& operator=(const TestedBuild&) = delete;
    ~TestedBuild()
    {
        before_.empty() ? unsetenv(tested_prefix_variable) : setenv(tested_prefix_variable, before_.c_str(), 1);
    }

    const std::string& preload() const { return preload_; }

private:
    std::string before_ = getenv(tested_prefix_variable) ? getenv(tested_prefix_variable) : "";
    std::string preload_ = sacache_preload();
};

// One build's caches of one size, warmed and asked before, and the ways to hit them.
class Hits {
public:
    Hits(int paths, const std::string& prefix) : paths_(paths), warmed_({.hosts = paths}), asked_({.hosts = paths})
    {
        const TestedBuild build(prefix);
        succeed(warmed_.sacache({"warm"}));
        asked_.configure(exact_answers_only);
        asked_.start_agent();
        const Command warmed = warmed_.cached({}, build.preload()), asked = asked_.cached({}, build.preload());
        Meter{asked}("pass", paths, 32);
        warmed_.gate().take_traffic();
        asked_.gate().take_traffic();

        ways_ = {{"replica", {warmed, "bench-meter"}},
                 {"exact", {asked, "bench-meter"}},
                 {"lid", {warmed, "bench-meter", 1, true}},
                 {"api", {warmed, "api-meter"}},
                 {"batch", {warmed, "api-meter", 64}}};
    }

    // Each round has a new process, since where its memory happens to lie moves the time by a tenth.
    Batch batch(const std::string& name) const
    {
        return [way = ways_.at(name), paths = paths_] { return way.start({})("hits", paths, way.width); };
    }
    void enter(Contest& contest, const std::string& before) const
    {
        for (const auto& [name, way] : ways_)
            contest[before + name + " " + std::to_string(paths_)] = batch(name);
    }

    // Inside the library's calls, and without the kernel's part of reading the clock.
    void count_instructions(Results& results, const std::string& before) const
    {
        const std::string counts = warmed_.directory() + "/callgrind.out";
        for (const auto& [name, way] : ways_) {
            Arguments callgrind{"valgrind", "--tool=callgrind", "--callgrind-out-file=" + counts,
                                "--zero-before=begin_counting"};
            for (const std::string call : {"umad_send", "umad_recv", "sacache_resolve", "sacache_resolve_batch"})
                callgrind.push_back("--toggle-collect=" + call);
            Meter meter = way.start(callgrind);
            const double lookups = meter("counted", paths_, way.width);
            succeed(meter.process().finish());
            const std::string text = read_file(counts), label = "\ntotals: ";
            require(contains(text, label), "callgrind left no totals");
            results.add(before + name + " instructions",
                        std::stod(text.substr(text.find(label) + label.size())) / lookups);
        }
    }

    void count_system_calls_and_allocations(Results& results) const
    {
        Meter replica = ways_.at("replica").start({}), exact = ways_.at("exact").start({});
        // The first hit maps the cache.
        replica("pass", 1);
        exact("pass", 1);
        results.add("allocations", replica("allocations", paths_) + exact("allocations", paths_));
        // The first one is fatal, so each meter counts to one at most.
        results.add("system calls",
                    !replica.passes_without_system_call(paths_) + !exact.passes_without_system_call(paths_));
    }

    void require_only_hits()
    {
        require(warmed_.gate().traffic().paths() + asked_.gate().traffic().paths() == 0, "not every lookup was a hit");
    }

private:
    struct Way {
        Command command;
        std::string program;
        int width = 1;
        bool is_by_lid = false;

        Meter start(const Arguments& tool) const
        {
            Command under_tool = command;
            under_tool.arguments = tool;
            Meter meter(under_tool, program);
            if (is_by_lid)
                meter("lids", 1);
            return meter;
        }
    };

    int paths_;
    FakeFabric warmed_;
    FakeFabric asked_;
    std::map<std::string, Way> ways_;
};

void compare_hits(Results& results, const Hits& ours, int paths, const std::string& other_prefix)
{
    const auto size = " " + std::to_string(paths);
    Contest contest{{"floor" + size, floor_lookups(paths)}, {"opasadb" + size, opasadb_lookups(paths)}};
    ours.enter(contest, "");
    std::optional<Hits> other;
    if (!other_prefix.empty())
        other.emplace(paths, other_prefix).enter(contest, "other ");
    take_turns(results, 21, contest);
    if (other && paths == few)
        other->count_instructions(results, "other ");
    if (other)
        other->require_only_hits();
}

} // namespace

void hits(Results& results, const std::string& other_prefix)
{
    Hits small(few, ""), large(many, "");
    compare_hits(results, small, few, other_prefix);
    compare_hits(results, large, many, other_prefix);
    take_turns(results, 21,
               {{"replica small", small.batch("replica")},
                {"replica large", large.batch("replica")},
                {"exact small", small.batch("exact")},
                {"exact large", large.batch("exact")}});
    small.count_instructions(results, "");
    small.count_system_calls_and_allocations(results);
    small.require_only_hits();
    large.require_only_hits();
}

} // namespace sacache::test
