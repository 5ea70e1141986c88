// A stand-in for libcuda, libnvrtc and libnccl, which runs the kernels' own source on the CPU.
//
// It is as unforgiving as CUDA's rules allow:
// - Nothing that is queued runs until something waits for it. Then, by chance, the other streams
//   either run first or stay where they are.
// - The host cannot touch device memory, unless MPI is to pass for CUDA-aware. New memory holds
//   rubbish, and ends at a page that nothing may touch.
// - Threads run one by one, forwards or backwards by chance.
//
// Only the tests build it. It refuses to start without STAND_IN_DIRECTORY, and never calls itself a GPU.

#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace {

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_CONTEXT = 201, NOT_FOUND = 500, ALREADY_PINNED = 712 };

struct Stream { std::deque<std::function<void()>> queue; size_t queued = 0, done = 0; bool background = false; };
struct Event { Stream *stream = nullptr; size_t position = 0; };
struct Allocation { char *pages; size_t span, bytes; };
struct Function { void *kernel; void (*run)(void *, const void *, unsigned, unsigned, bool); size_t argument; };
struct Program { std::string source, library; };
struct Message { bool out; void *place; size_t bytes; int peer; MPI_Comm ranks; };

std::deque<Stream> streams(1);
std::map<char *, Allocation> allocations;
std::map<char *, size_t> pinned;
std::vector<Message> group;
Stream *group_stream;
std::minstd_rand chance;
std::string calls;
size_t used, capacity = size_t(1) << 32;
long context;

long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }
Stream *named(Stream *stream) { return stream ? stream : &streams[0]; }
bool coin() { return chance() >> 8 & 1; }

void require(bool condition, const char *rule) {
    if (!condition) fprintf(stderr, "stand-in: %s\n", rule), abort();
}

void expose(bool open) {
    if (setting("STAND_IN_AWARE_MPI", 0)) return;
    for (auto &[_, memory] : allocations) mprotect(memory.pages, memory.span, open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

bool on_device(const void *place, size_t bytes) {
    auto after = allocations.upper_bound((char *)place);
    return after != allocations.begin() && (--after, (char *)place + bytes <= after->first + after->second.bytes);
}

bool is_pinned(const void *place, size_t bytes) {
    auto after = pinned.upper_bound((char *)place);
    return after != pinned.begin() && (--after, (char *)place + bytes <= after->first + after->second);
}

int enqueue(Stream *stream, const char *letter, std::function<void()> work) {
    if (!context) return INVALID_CONTEXT;
    calls += letter;
    named(stream)->queue.push_back(work), named(stream)->queued++;
    return SUCCESS;
}

void advance(Stream *stream, size_t position) {
    while (stream->done < position) {
        auto work = stream->queue.front();
        stream->queue.pop_front();
        work();
        stream->done++;
    }
}

// Turns CUDA C into C++. Every kernel takes one structure, whose size the build records.
const char *PRELUDE = R"(
#include <cstring>
#include <math.h>
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
struct __align__(16) uint4 { unsigned x, y, z, w; };
static struct { unsigned x; } threadIdx, blockIdx, blockDim;
template <class T> T __ldg(const T *place) { return *place; }
inline unsigned atomicAdd(unsigned *place, unsigned value) { return (*place += value) - value; }
inline void atomicMax(unsigned *place, unsigned value) { if (*place < value) *place = value; }
template <class A> void run(void (*kernel)(A), const void *bytes, unsigned blocks, unsigned threads, bool backwards) {
    A argument;
    memcpy(&argument, bytes, sizeof argument);
    blockDim.x = threads;
    for (unsigned long count = 1ul * blocks * threads, turn = 0; turn < count; turn++) {
        unsigned long thread = backwards ? count - 1 - turn : turn;
        blockIdx.x = thread / threads, threadIdx.x = thread % threads;
        kernel(argument);
    }
}
struct Function { void *kernel, *run; unsigned long argument; };
template <class A> Function describe(void (*kernel)(A)) { return {(void *)kernel, (void *)run<A>, sizeof(A)}; }
)";

// The kernels' names may come out of macros, so they are read from the preprocessor's output.
const char *BUILD = R"sh(
set -e
c++ -E -P -x c++ "$draft.cu" | grep -oE '__global__ +void +(__launch_bounds__\([^)]*\) +)?\w+' |
    sed -E 's/.* (\w+)$/extern "C" { Function about_\1 = describe(\1); }/' > "$draft.names"
cat "$draft.prelude" "$draft.cu" "$draft.names" |
    c++ -x c++ -std=c++14 -O1 -fno-strict-aliasing -fsanitize=alignment,bounds,signed-integer-overflow \
        -fsanitize-undefined-trap-on-error -shared -fPIC -o "$draft.so" -
mv "$draft.so" "$draft"
)sh";

int post(bool out, void *place, size_t count, int type, int peer, MPI_Comm *ranks, Stream *stream) {
    require(type <= 1 && on_device(place, count), "NCCL is given bytes on the device");
    group.push_back({out, place, count, peer, *ranks}), group_stream = stream;
    return SUCCESS;
}

}  // namespace

extern "C" {

// For the tests: the calls since the last look, one letter each, and the size of the memory.
const char *stand_in_take_calls() {
    static std::string taken;
    return taken = calls, calls.clear(), taken.c_str();
}
void stand_in_set_capacity(size_t bytes) { capacity = bytes; }

// MPI's own answer is hidden only where this library is preloaded.
int MPIX_Query_cuda_support() { return setting("STAND_IN_AWARE_MPI", 0); }

int cuInit(unsigned) { return getenv("STAND_IN_DIRECTORY") && setting("STAND_IN_DEVICES", 1) ? SUCCESS : NO_DEVICE; }
int cuGetErrorString(int, const char **text) { return *text = "refused by the stand-in", SUCCESS; }
int cuDeviceGetCount(int *count) { return *count = setting("STAND_IN_DEVICES", 1), SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, SUCCESS; }
int cuDeviceGetName(char *name, int length, int) { return snprintf(name, length, "CPU stand-in, not a GPU"), SUCCESS; }
int cuDeviceGetPCIBusId(char *name, int length, int device) { return snprintf(name, length, "FFFF:%02X:00.0", device), SUCCESS; }
int cuDeviceGetAttribute(int *value, int which, int) { return *value = which == 75 ? 8 : 0, SUCCESS; }
int cuDevicePrimaryCtxRetain(long *handle, int device) { return *handle = device + 1, SUCCESS; }
int cuDevicePrimaryCtxRelease_v2(int) { return require(false, "the context outlives MPI"), SUCCESS; }
int cuCtxSetCurrent(long handle) { return context = handle, SUCCESS; }
int cuCtxGetCurrent(long *handle) { return *handle = context, SUCCESS; }
int cuCtxGetDevice(int *device) { return *device = context - 1, context ? SUCCESS : INVALID_CONTEXT; }
int cuCtxGetStreamPriorityRange(int *least, int *greatest) { return *least = 0, *greatest = -5, SUCCESS; }

int cuStreamCreateWithPriority(Stream **stream, unsigned, int priority) {
    return *stream = &streams.emplace_back(), (*stream)->background = priority == 0, context ? SUCCESS : INVALID_CONTEXT;
}
int cuStreamDestroy_v2(Stream *) { return SUCCESS; }
int cuStreamSynchronize(Stream *stream) {
    calls += "S";
    expose(true);
    if (coin())
        for (Stream &other : streams)
            if (&other != named(stream)) advance(&other, other.queued);
    advance(named(stream), named(stream)->queued);
    expose(false);
    return SUCCESS;
}
int cuEventCreate(Event **event, unsigned) { return *event = new Event, SUCCESS; }
int cuEventDestroy_v2(Event *event) { return delete event, SUCCESS; }
int cuEventRecord(Event *event, Stream *stream) { return *event = {named(stream), named(stream)->queued}, SUCCESS; }
int cuStreamWaitEvent(Stream *stream, Event *event, unsigned) {
    return enqueue(stream, "", [now = *event] { if (now.stream) advance(now.stream, now.position); });
}

int cuMemGetInfo_v2(size_t *free, size_t *total) { return *free = capacity - std::min(used, capacity), *total = capacity, SUCCESS; }
int cuMemAlloc_v2(char **place, size_t bytes) {
    if (!context || !bytes) return context ? INVALID_VALUE : INVALID_CONTEXT;
    if (bytes > capacity - std::min(used, capacity)) return OUT_OF_MEMORY;
    size_t page = getpagesize(), span = (bytes + page - 1) / page * page;
    char *pages = (char *)mmap(nullptr, span + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages, span, PROT_READ | PROT_WRITE);
    memset(pages, 0x7B, span);
    *place = pages + (span - bytes) / 16 * 16, used += bytes;
    allocations[*place] = {pages, span, bytes};
    return expose(false), SUCCESS;
}
int cuMemFree_v2(char *place) {
    Allocation memory = allocations.at(place);
    munmap(memory.pages, memory.span + getpagesize());
    return used -= memory.bytes, allocations.erase(place), SUCCESS;
}
int cuMemHostRegister_v2(char *place, size_t bytes, unsigned) {
    if (!bytes) return INVALID_VALUE;
    for (auto [start, length] : pinned)
        if (start < place + bytes && place < start + length) return ALREADY_PINNED;
    return pinned[place] = bytes, SUCCESS;
}
int cuMemHostUnregister(char *place) { return require(pinned.erase(place), "only pinned memory is unpinned"), SUCCESS; }
int cuMemsetD8Async(char *place, unsigned char value, size_t bytes, Stream *stream) {
    return on_device(place, bytes) ? enqueue(stream, "M", [=] { memset(place, value, bytes); }) : INVALID_VALUE;
}
// A copy of memory that is not pinned has a small letter.
int cuMemcpyHtoDAsync_v2(char *to, const char *from, size_t bytes, Stream *stream) {
    if (bytes && !on_device(to, bytes)) return INVALID_VALUE;
    return enqueue(stream, !bytes || is_pinned(from, bytes) ? "U" : "u", [=] { memcpy(to, from, bytes); });
}
int cuMemcpyDtoHAsync_v2(char *to, const char *from, size_t bytes, Stream *stream) {
    if (bytes && !on_device(from, bytes)) return INVALID_VALUE;
    return enqueue(stream, !bytes || is_pinned(to, bytes) ? "D" : "d", [=] { memcpy(to, from, bytes); });
}
int cuMemcpyDtoDAsync_v2(char *to, const char *from, size_t bytes, Stream *stream) {
    return on_device(to, bytes) && on_device(from, bytes) ? enqueue(stream, "C", [=] { memcpy(to, from, bytes); }) : INVALID_VALUE;
}

int cuModuleLoadData(void **module, const char *path) { return (*module = dlopen(path, RTLD_NOW)) ? SUCCESS : INVALID_VALUE; }
int cuModuleUnload(void *) { return SUCCESS; }
int cuModuleGetFunction(void **function, void *module, const char *name) {
    return (*function = dlsym(module, (std::string("about_") + name).c_str())) ? SUCCESS : NOT_FOUND;
}
// A launch on a stream of the lowest priority has the letter B.
int cuLaunchKernel(Function *function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                   unsigned threads_y, unsigned threads_z, unsigned, Stream *stream, char **parameters, void **) {
    if (!blocks || blocks >> 31 || !threads || threads > 1024 || blocks_y * blocks_z * threads_y * threads_z != 1) return INVALID_VALUE;
    std::string argument(parameters[0], function->argument);
    return enqueue(stream, named(stream)->background ? "B" : "K", [=] { function->run(function->kernel, argument.data(), blocks, threads, coin()); });
}

int nvrtcVersion(int *major, int *minor) { return *major = setting("STAND_IN_NVRTC", 12), *minor = 0, SUCCESS; }
int nvrtcGetNumSupportedArchs(int *count) { return *count = 1, SUCCESS; }
int nvrtcGetSupportedArchs(int *list) { return *list = 80, SUCCESS; }
int nvrtcCreateProgram(Program **program, const char *source, const char *, int, void *, void *) {
    return *program = new Program{source, ""}, SUCCESS;
}
int nvrtcDestroyProgram(Program **program) { return delete *program, SUCCESS; }
int nvrtcCompileProgram(Program *program, int, const char **) {
    size_t hash = std::hash<std::string>()(PRELUDE + program->source + BUILD);
    std::string draft = program->library = getenv("STAND_IN_DIRECTORY") + ("/kernels-" + std::to_string(hash));
    if (access(draft.c_str(), R_OK) == 0) return SUCCESS;
    // The ranks all ask at once, and one of them builds.
    int lock = open((draft + ".lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
    flock(lock, LOCK_EX);
    if (access(draft.c_str(), R_OK) != 0) {
        std::ofstream(draft + ".cu") << program->source;
        std::ofstream(draft + ".prelude") << PRELUDE;
        setenv("draft", draft.c_str(), 1);
        require(system((std::string("unset LD_PRELOAD") + BUILD).c_str()) == 0, "the kernels compile as C++");
    }
    return close(lock), SUCCESS;
}
int nvrtcGetCUBINSize(Program *program, size_t *bytes) { return *bytes = program->library.size() + 1, SUCCESS; }
int nvrtcGetCUBIN(Program *program, char *image) { return strcpy(image, program->library.c_str()), SUCCESS; }

struct UniqueId { char bytes[128]; };
const char *ID = "the id that one rank drew";
int ncclGetVersion(int *version) { return *version = setting("STAND_IN_NCCL", 21300), SUCCESS; }
const char *ncclGetErrorString(int) { return "refused by the stand-in"; }
const char *ncclGetLastError(void *) { return ""; }
int ncclGetUniqueId(UniqueId *id) { return memset(id, -3, sizeof *id), strcpy(id->bytes, ID), SUCCESS; }
int ncclCommInitRank(MPI_Comm **ranks, int, UniqueId id, int rank) {
    require(context && !strcmp(id.bytes, ID) && id.bytes[127] == -3, "every rank has a context and the id");
    return MPI_Comm_split(MPI_COMM_WORLD, 0, rank, *ranks = new MPI_Comm);
}
int ncclCommDestroy(MPI_Comm *ranks) { return MPI_Comm_free(ranks), delete ranks, SUCCESS; }
int ncclGroupStart() { return SUCCESS; }
int ncclSend(void *place, size_t count, int type, int peer, MPI_Comm *ranks, Stream *stream) { return post(true, place, count, type, peer, ranks, stream); }
int ncclRecv(void *place, size_t count, int type, int peer, MPI_Comm *ranks, Stream *stream) { return post(false, place, count, type, peer, ranks, stream); }
int ncclGroupEnd() {
    if (group.empty()) return SUCCESS;
    return enqueue(group_stream, "N", [messages = std::exchange(group, {})] {
        std::vector<MPI_Request> open;
        for (Message message : messages)
            if (message.out) MPI_Isend(message.place, message.bytes, MPI_BYTE, message.peer, 0, message.ranks, &open.emplace_back());
            else MPI_Irecv(message.place, message.bytes, MPI_BYTE, message.peer, 0, message.ranks, &open.emplace_back());
        MPI_Waitall(open.size(), open.data(), MPI_STATUSES_IGNORE);
    });
}

}
