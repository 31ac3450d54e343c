#include "integration/packages/installation.hpp"

namespace sacache::test {

TEST_CASE("rpmlint has no error or warning for the RPMs")
{
    skip_without({"rpmlint"});
    succeed(
        shell(R"(rpmlint --strict --config "$1" "$2"/*.rpm)", {source_path("packaging/rpmlint.toml"), built("rpm")}),
        build_limit);
}

TEST_CASE("the RPMs' unpacked files do the main job, and the libraries need no daemon and provide no libibumad")
{
    skip_without({"rpm2cpio", "cpio"});
    const std::string packages = built("rpm");
    const auto about_libraries = [&](const std::string& query) {
        return succeed(shell(R"(rpm --query "$1" --package "$2"/sacache-libs-*.rpm)", {query, packages}));
    };
    CHECK(contains(about_libraries("--provides"), "libsacache.so.0("));
    CHECK(!contains(about_libraries("--provides"), "libibumad"));
    CHECK(!contains(about_libraries("--list"), "/bin/"));
    for (const char* of_the_daemon : {"libstdc++", "libfmt", "libsodium", "sacache ="})
        CHECK(!contains(about_libraries("--requires"), of_the_daemon));

    const TempDir root;
    succeed(shell(R"(for rpm in "$1"/*.$(rpm --eval %_arch).rpm; do rpm2cpio "$rpm" | cpio -idD "$2"; done)",
                  {packages, root.path()}));
    check_main_job(root / "usr", root.path() + succeed(shell("printf %s $(rpm --eval %_libdir)")));
}

} // namespace sacache::test
