/* The part of the OpenCL library that is not generated. It starts the server, sends it each call,
 * and carries out its orders. protocol.py describes the messages, and library.py defines the names
 * in capitals and appends a function for each call. */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CL/cl_icd.h>

#define GRACE_SECONDS 5 /* for a program to end by itself once it has lost the server */
#define POPULATED_BYTES (1 << 18)
#define POPULATE_READ 22 /* of madvise, since Linux 5.14 */

struct outcome {
    uint64_t value;
    int32_t code;
};

static cl_icd_dispatch dispatch;
/* The platform and the device keep their handles when a forked child starts its own server. */
static const void *const platform = &dispatch, *const device = &dispatch;

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static pid_t server; /* 0 until it is started, and -1 if that failed */
static int control = -1, helpers[2] = {-1, -1};
static pthread_t courier;
static char *heap;
static size_t heap_bytes;
static _Atomic int answered, leaving, warned;
static pthread_key_t closer;
static __thread int own_link = -1, in_callback;

/* A server that never answered has given its own reason. */
static struct outcome lost(void) {
    if (answered && !leaving && !warned++)
        fputs("ndpipe: error: the OpenCL server has died, so this program cannot go on\n", stderr);
    return (struct outcome){0, CL_OUT_OF_RESOURCES};
}

static ssize_t send_parts(int link, struct iovec *parts, size_t count) {
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    return TEMP_FAILURE_RETRY(sendmsg(link, &message, MSG_NOSIGNAL));
}

/* Where the bytes cannot be read, the server gets an answer of another size. */
static void answer(int link, const void *data, size_t size) {
    static const char nothing[2];
    if (send_parts(link, &(struct iovec){(void *)data, size}, 1) < 0 && errno == EFAULT)
        send_parts(link, &(struct iovec){(void *)nothing, size == 1 ? 2 : 1}, 1);
}

/* Mapping the heap's pages in one go takes a fraction of the time that a fault for each does. */
static void populate(const char *start, size_t size) {
    size_t lead = (uintptr_t)start % getpagesize();
    if (size >= POPULATED_BYTES && start >= heap && start < heap + heap_bytes)
        madvise((void *)(start - lead), size + lead, POPULATE_READ);
}

static void copy(char *to, const char *from, const uint64_t shape[4]) {
    for (uint64_t row = 0; row < shape[1]; row++, to += shape[2], from += shape[3]) {
        populate(to, shape[0]);
        populate(from, shape[0]);
        memmove(to, from, shape[0]);
    }
}

static struct outcome obey(int link) {
    uint64_t message[MESSAGE_BYTES / 8];
    ssize_t size;
    while ((size = TEMP_FAILURE_RETRY(recv(link, message, sizeof message, 0))) > 0) {
        for (uint64_t *order = message; order < message + size / 8; order += 7) {
            char *address = (char *)order[1];
            uint64_t number = order[2];
            switch (order[0]) {
            case ORDER_RETURN:
                answered = 1;
                return (struct outcome){order[1], (int32_t)order[2]};
            case ORDER_PUT:
                memcpy(address, order + 7, number);
                order += (number + 7) / 8;
                break;
            case ORDER_PRINT:
                fwrite(order + 7, 1, number, stdout);
                fflush(stdout);
                order += (number + 7) / 8;
                break;
            case ORDER_COPY:
                copy(address, (char *)order[2], order + 3);
                break;
            case ORDER_CALL: /* every callback takes up to four integers, all in registers */
                ((void (*)(uint64_t, uint64_t, uint64_t, uint64_t))order[1])(
                    order[2], order[3], order[4], order[5]);
                break;
            case ORDER_GET:
                answer(link, address, number);
                break;
            case ORDER_MEASURE:
                number = strlen(address);
                /* fall through */
            case ORDER_SYNC:
                answer(link, &number, sizeof number);
            }
        }
    }
    return lost();
}

/* Makes a pair of sockets and hands one of them to the server. */
static int open_link(char role) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair)) return -1;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } rights = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), &pair[1], sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){&role, 1}, .msg_iovlen = 1,
                             .msg_control = &rights, .msg_controllen = sizeof rights};
    /* If this fails the link is dead, which its first use shows. */
    TEMP_FAILURE_RETRY(sendmsg(control, &message, MSG_NOSIGNAL));
    close(pair[1]);
    return pair[0];
}

static void *run_notifier(void *unused) {
    in_callback = 1;
    obey(helpers[1]);
    return unused;
}

/* The courier's link closes when the server ends, for whatever reason. */
static void *run_courier(void *unused) {
    obey(helpers[0]);
    siginfo_t ending;
    /* Until the server is reaped, no other process can have the number of its group. */
    if (!TEMP_FAILURE_RETRY(waitid(P_PID, server, &ending, WEXITED | WNOWAIT))) {
        kill(-server, SIGKILL);
        waitpid(server, NULL, 0);
    }
    if (leaving || !answered) return unused;
    for (int tick = 0; tick < 100 * GRACE_SECONDS && !leaving; tick++) usleep(10000);
    if (leaving) return unused;
    if (!ftrylockfile(stdout)) fflush(stdout);
    _exit(1);
}

static int above_stdio(int descriptor) {
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, 10);
    close(descriptor);
    return moved;
}

/* The server has a process group of its own, so that the terminal's signals are the program's. */
static int spawn(int link, int memory, const void *handles) {
    Dl_info self;
    char path[PATH_MAX], numbers[6][24];
    if (!dladdr(&dispatch, &self)) return ENOENT;
    snprintf(path, sizeof path, "%s.server", self.dli_fname);
    const uintptr_t values[] = {getpid(), (uintptr_t)heap, (uintptr_t)handles,
                                (uintptr_t)&dispatch, (uintptr_t)&platform, (uintptr_t)&device};
    char *arguments[9] = {path, DIGEST};
    for (int i = 0; i < 6; i++) sprintf(arguments[2 + i] = numbers[i], "%lu", values[i]);

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, 1, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&files, link, 3);
    posix_spawn_file_actions_adddup2(&files, memory, 4);
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(
        &attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int error = posix_spawn(&server, path, &files, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

/* Under a limit on files or on address space the heap is smaller, and holds fewer buffers. */
static size_t room_for_heap(void) {
    struct rlimit file, space;
    size_t size = HEAP_BYTES;
    getrlimit(RLIMIT_FSIZE, &file);
    getrlimit(RLIMIT_AS, &space);
    while (size > file.rlim_cur || size > space.rlim_cur / 4) size /= 2;
    return size;
}

static int start(void) {
    heap_bytes = room_for_heap();
    int pair[2], memory = above_stdio(syscall(SYS_memfd_create, "ndpipe", 1 /* MFD_CLOEXEC */));
    if (memory < 0 || ftruncate(memory, heap_bytes)) return errno;
    int access = PROT_READ | PROT_WRITE;
    heap = mmap(NULL, heap_bytes, access, MAP_SHARED | MAP_NORESERVE, memory, 0);
    void *handles =
        mmap(NULL, 8ull * HANDLES, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (heap == MAP_FAILED || handles == MAP_FAILED) return errno;
    madvise(heap, heap_bytes, MADV_DONTDUMP);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair)) return errno;
    control = above_stdio(pair[0]);
    int theirs = above_stdio(pair[1]), error = spawn(theirs, memory, handles);
    close(theirs);
    close(memory);
    if (error) return error;

    helpers[0] = open_link(ROLE_COURIER);
    helpers[1] = open_link(ROLE_NOTIFIER);
    sigset_t all, before;
    pthread_t notifier;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_create(&notifier, NULL, run_notifier, NULL);
    if (!error) error = pthread_create(&courier, NULL, run_courier, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static void close_own_link(void *unused) {
    (void)unused;
    close(own_link);
    own_link = -1;
}

static void connect_thread(void) {
    pthread_mutex_lock(&starting);
    int error = server ? 0 : start();
    if (error) {
        fprintf(stderr, "ndpipe: error: cannot start the OpenCL server: %s\n", strerror(error));
        server = -1;
    }
    pthread_mutex_unlock(&starting);
    if (server < 0) return;
    own_link = open_link(in_callback ? ROLE_CALLER_IN_CALLBACK : ROLE_CALLER);
    pthread_setspecific(closer, &closer);
}

/* The last `count` of the words are the sizes of what the `pointers` point at. */
static struct outcome forward(uint64_t *words, size_t length, const uint64_t *pointers, int count) {
    if (own_link < 0) connect_thread();
    if (own_link < 0) return (struct outcome){0, CL_OUT_OF_HOST_MEMORY};
    struct iovec parts[1 + count];
    uint64_t *sizes = words + length - count;
    parts[0] = (struct iovec){words, 8 * length};
    for (int i = 0; i < count; i++) {
        if (!pointers[i] || sizes[i] > SENT_BYTES) sizes[i] = 0;
        parts[1 + i] = (struct iovec){(void *)pointers[i], sizes[i]};
    }
    if (send_parts(own_link, parts, 1 + count) < 0) {
        /* A bad call may give a size that runs off its memory, and must still get its code. */
        memset(sizes, 0, 8 * count);
        if (errno != EFAULT || send_parts(own_link, parts, 1) < 0) return lost();
    }
    return obey(own_link);
}

/* A forked child shares no server with its parent, and must not keep the parent's alive. */
static void after_fork(void) {
    int *links[] = {&control, &helpers[0], &helpers[1], &own_link};
    for (int i = 0; i < 4; i++) {
        close(*links[i]);
        *links[i] = -1;
    }
    starting = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    server = answered = 0;
}

/* The server writes its reports now, and they must be there when the program has ended. */
__attribute__((destructor)) static void leave(void) {
    leaving = 1;
    if (server <= 0) return;
    answer(control, &(char){ROLE_GOODBYE}, 1);
    pthread_join(courier, NULL);
}

static cl_int unsupported(void) { return CL_INVALID_OPERATION; }
static void *no_memory(void) { return NULL; }
static void *address_for_platform(cl_platform_id, const char *);
static void fill_dispatch(void);

__attribute__((constructor)) static void enter(void) {
    for (size_t i = 0; i < sizeof dispatch / sizeof(void *); i++)
        ((void **)&dispatch)[i] = (void *)unsupported;
    dispatch.clSVMAlloc = (void *)no_memory;
    dispatch.clGetExtensionFunctionAddressForPlatform = address_for_platform;
    fill_dispatch();
    pthread_key_create(&closer, close_own_link);
    pthread_atfork(NULL, NULL, after_fork);
}

/* Loaders find the platform through these three. */

static void *address_for_platform(cl_platform_id asked, const char *name) {
    if ((void *)asked != &platform || !name) return NULL;
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return (void *)dispatch.clGetPlatformIDs;
    return strcmp(name, "clGetPlatformInfo") ? NULL : (void *)dispatch.clGetPlatformInfo;
}

void *clGetExtensionFunctionAddress(const char *name) {
    return address_for_platform((cl_platform_id)&platform, name);
}

cl_int clIcdGetPlatformIDsKHR(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    return dispatch.clGetPlatformIDs(room, platforms, count);
}

cl_int clGetPlatformInfo(cl_platform_id asked, cl_uint name, size_t room, void *to, size_t *size) {
    return dispatch.clGetPlatformInfo(asked, name, room, to, size);
}
