// with-netlink COMMAND...: hands COMMAND a netlink socket as systemd hands ibacm the kernel's. It is of the family
// that programs may send on, and its port id is the process id.
#include <linux/netlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char** argv)
{
    enum { first_passed_fd = 3 };
    const struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_pid = getpid()};
    const int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_USERSOCK);
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    if (argc > 1 && fd >= 0 && bind(fd, (const struct sockaddr*)&address, sizeof address) == 0 &&
        dup2(fd, first_passed_fd) >= 0 && setenv("LISTEN_PID", pid, 1) == 0 && setenv("LISTEN_FDS", "1", 1) == 0)
        execvp(argv[1], argv + 1);
    perror("with-netlink");
    return 127;
}
