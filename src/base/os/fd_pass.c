#include "base/os/fd_pass.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct parcel {
    char byte;
    struct iovec data;
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(FD_PASS_MAX * sizeof(int))];
};

static void prepare(struct parcel *parcel, size_t count)
{
    *parcel = (struct parcel){ .byte = '\n', .data = { &parcel->byte, 1 } };
    parcel->message = (struct msghdr){ .msg_iov = &parcel->data,
                                       .msg_iovlen = 1,
                                       .msg_control = parcel->control,
                                       .msg_controllen = CMSG_SPACE(count * sizeof(int)) };
}

int fds_send(int socket, const int *fds, size_t count)
{
    struct parcel parcel;
    prepare(&parcel, count);
    struct cmsghdr *header = (struct cmsghdr *)parcel.control;
    *header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(count * sizeof(int)),
                                .cmsg_level = SOL_SOCKET,
                                .cmsg_type = SCM_RIGHTS };
    memcpy(CMSG_DATA(header), fds, count * sizeof(int));
    return TEMP_FAILURE_RETRY(sendmsg(socket, &parcel.message, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

static int receive(int socket, int *ret, size_t count, int flags)
{
    struct parcel parcel;
    prepare(&parcel, FD_PASS_MAX);
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &parcel.message, flags | MSG_CMSG_CLOEXEC)) < 0)
        return -errno;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
    size_t got = header && header->cmsg_type == SCM_RIGHTS
                     ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int)
                     : 0;
    for (size_t i = 0; i < got; i++) {
        int fd;
        memcpy(&fd, CMSG_DATA(header) + i * sizeof fd, sizeof fd);
        if (got == count)
            ret[i] = fd;
        else
            close(fd);
    }
    return got == count ? 0 : -EBADMSG;
}

int fds_receive(int socket, int *ret, size_t count)
{
    return receive(socket, ret, count, 0);
}

int fds_peek(int socket, int *ret, size_t count)
{
    return receive(socket, ret, count, MSG_PEEK);
}
