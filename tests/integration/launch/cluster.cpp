#include "integration/launch/cluster.hpp"

#include "integration/ibacm/namespaces.hpp"
#include "support/skip.hpp"

#include <filesystem>
#include <sched.h>
#include <sys/mount.h>

namespace sacache::test {

void write_script(const std::string& path, const std::string& lines)
{
    write_file(path, "#!/bin/sh\n" + lines + "\n");
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
}

Cluster::Cluster()
{
    namespace fs = std::filesystem;
    skip_without({"ip"});
    if (const auto cause = enter_private_namespaces())
        skip_and_exit(*cause);
    std::string hosts = "127.0.0.1 localhost head\n";
    for (char n = '1'; n <= '9'; ++n)
        hosts += std::string("127.0.0.1") + n + " h" + n + "\n";
    write_file(directory_ / "hosts", hosts);
    if (unshare(CLONE_NEWUTS) != 0 || sethostname("head", 4) != 0 ||
        mount((directory_ / "hosts").c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr) != 0 ||
        // Slurm resolves nothing on a host whose only address is 127.0.0.1.
        run({{"sh", "-c", "PATH=$PATH:/usr/sbin; ip link set lo up && ip address add 127.0.0.2/8 dev lo"}}).status != 0)
        throw std::runtime_error("cannot set up the private network");

    for (const char* name : {"home", "bin"})
        fs::create_directory(directory_ / name);
    fs::create_symlink(build_path("tests/integration/launch/rank"), directory_ / "bin/rank");
    fs::create_symlink(staged_bindir() + "/sacache", directory_ / "bin/sacache");
    // Each host has its own name and its own temporary directory.
    write_script(directory_ / "bin/remote-shell", R"sh(while getopts l:p:x _; do :; done
shift $((OPTIND - 1)) && host=${1#*@} && shift && mkdir -p "$TMPDIR/$host"
exec env -i PATH="$PATH" HOME="$HOME" TMPDIR="$TMPDIR/$host" HWLOC_COMPONENTS="$HWLOC_COMPONENTS" \
    unshare --uts sh -c "hostname $host; cd; [ ! -e login ] || . ./login; $*")sh");
}

Outcome Cluster::shell(const std::string& line) const
{
    return run(
        {{"env", "-i", "PATH=" + directory_ / "bin" + ":/usr/bin:/bin:/usr/sbin", "HOME=" + home(),
          "TMPDIR=" + directory_.path(), "SLURM_CONF=" + directory_ / "slurm.conf",
          // Looking for devices takes most of a launch's time.
          "HWLOC_COMPONENTS=-pci,-opencl,-gl,-linuxio", "HYDRA_LAUNCHER=rsh",
          "HYDRA_LAUNCHER_EXEC=" + directory_ / "bin/remote-shell", "OMPI_ALLOW_RUN_AS_ROOT=1",
          "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "OMPI_MCA_plm_rsh_agent=remote-shell", "OMPI_MCA_oob_tcp_if_include=lo",
          "OMPI_MCA_odls_base_sigkill_timeout=0", "OMPI_MCA_hwloc_base_binding_policy=none", "sh", "-c", line},
         {},
         home()});
}

void Cluster::start_slurm(const std::string& settings)
{
    skip_without({"munged", "slurmctld", "slurmd", "srun"});
    if (!contains(read_file("/proc/self/uid_map"), "4294967295"))
        skip_and_exit("slurmd needs the real root");
    const std::string at = directory_.path();
    write_file(at + "/key", std::string(64, 'k'));
    std::filesystem::permissions(at + "/key", std::filesystem::perms::owner_read);
    for (const char* name : {"state", "h1", "h2"})
        std::filesystem::create_directory(directory_ / name);
    write_file(at + "/slurm.conf",
               "ClusterName=test\nSlurmctldHost=head(127.0.0.1)\nSlurmUser=root\nAuthInfo=socket=/run/munge\n"
               "StateSaveLocation=" +
                   at + "/state\nSlurmdSpoolDir=" + at + "/%n\n" + R"(
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
NodeName=h1 NodeHostname=head NodeAddr=127.0.0.1 Port=7001 CPUs=8
NodeName=h2 NodeHostname=head NodeAddr=127.0.0.1 Port=7002 CPUs=8
PartitionName=test Nodes=ALL Default=YES State=UP
)" + settings + "\n");

    const auto start = [&](const std::string& daemon) {
        daemons_.emplace_back(Command{{"sh", "-c", "PATH=$PATH:/usr/sbin exec " + daemon + " >&2"},
                                      {{"SLURM_CONF", at + "/slurm.conf"}, {"AT", at}},
                                      at});
    };
    start(R"(munged -F -f --key-file="$AT/key" -S /run/munge --pid-file=/run/munged.pid --seed-file=/run/seed)");
    bool is_up = eventually([&] { return std::filesystem::exists("/run/munge"); });
    start("slurmctld -D -i");
    is_up = is_up && eventually([&] { return contains(read_file("/proc/self/net/tcp"), ":1AA1 "); });
    start("slurmd -D -N h1");
    start("slurmd -D -N h2");
    if (is_up && eventually([&] { return shell("sinfo -h -o '%D %t'").out == "2 idle\n"; }))
        return;
    std::string log;
    for (const Process& daemon : daemons_)
        log += daemon.errors();
    throw std::runtime_error("Slurm does not start: " + log);
}

} // namespace sacache::test
