/* A program that speaks CM through libibumad, by remote control: one line of output for each line of input. */
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <sacache/cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { mad_size = 256 };

static int port;
static int agent = -1;

static const char* word(void)
{
    const char* text = strtok(NULL, " \n");
    return text ? text : "";
}

static int number(void)
{
    return (int)strtol(word(), NULL, 0);
}

static void read_hex(uint8_t* bytes, size_t room)
{
    const char* text = word();
    for (size_t i = 0; i < room && text[0] && text[1]; ++i, text += 2) {
        const char pair[] = {text[0], text[1], 0};
        bytes[i] = (uint8_t)strtoul(pair, NULL, 16);
    }
}

static void register_agent(void)
{
    long methods[16 / sizeof(long)] = {1L << UMAD_METHOD_SEND};
    const int result = umad_register(port, UMAD_CLASS_CM, 2, 0, methods);
    if (result >= 0)
        agent = result;
    printf("%d", result);
}

/* SERVICE_ID MASK DATA MASK */
static void listen_to(void)
{
    struct sacache_cm_filter filter = {0};
    filter.service_id = strtoull(word(), NULL, 0);
    filter.service_mask = strtoull(word(), NULL, 0);
    read_hex(filter.private_data, sizeof filter.private_data);
    read_hex(filter.private_mask, sizeof filter.private_mask);
    const int result = sacache_cm_listen(port, &filter);
    printf("%d %s", result, sacache_cm_strerror(result));
}

/* LID TIMEOUT RETRIES MAD */
static void send_mad(void* umad)
{
    umad_set_addr(umad, number(), 1, 0, (int)UMAD_QKEY);
    const int timeout = number();
    const int retries = number();
    read_hex(umad_get_mad(umad), mad_size);
    printf("%d", umad_send(port, agent, umad, mad_size, timeout, retries));
}

/* TIMEOUT; prints 0 for our agent, the status, the source's LID and the MAD */
static void receive_mad(void* umad)
{
    int length = mad_size;
    const int result = umad_recv(port, umad, &length, number());
    printf("%d %d %d ", result < 0 ? result : result != agent, umad_status(umad),
           be16toh(umad_get_mad_addr(umad)->lid));
    for (int i = 0; result >= 0 && i < length; ++i)
        printf("%02x", ((const uint8_t*)umad_get_mad(umad))[i]);
}

static void fork_sleeper(void)
{
    const pid_t child = fork();
    if (child == 0)
        for (;;)
            pause();
    printf("%d", child);
}

int main(void)
{
    port = umad_open_port(NULL, 0);
    if (port < 0)
        return 1;
    for (char line[1024]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        uint64_t umad[(sizeof(struct ib_user_mad) + mad_size) / sizeof(uint64_t)] = {0};
        const char* command = strtok(line, " \n");
        if (strcmp(command, "register") == 0)
            register_agent();
        else if (strcmp(command, "unregister") == 0)
            printf("%d", umad_unregister(port, agent));
        else if (strcmp(command, "listen") == 0)
            listen_to();
        else if (strcmp(command, "unlisten") == 0)
            printf("%d", sacache_cm_unlisten(port, number()));
        else if (strcmp(command, "send") == 0)
            send_mad(umad);
        else if (strcmp(command, "receive") == 0)
            receive_mad(umad);
        else if (strcmp(command, "fork") == 0)
            fork_sleeper();
        putchar('\n');
    }
    return umad_close_port(port) != 0;
}
