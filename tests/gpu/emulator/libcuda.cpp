// A stand-in for NVIDIA's driver, under the real cuda-core. It runs kernels on the CPU, and is as unforgiving as the
// driver's documentation allows:
// - a stream does nothing until something waits for it, so missing synchronisation gives wrong results;
// - new memory holds NaNs and ends at a guard page, and freed memory is unmapped;
// - a kernel or a copy may name only the memory of its stream's GPU.
// There are three GPUs of 256 MiB, and only the first two are peers. A "cubin" is the path of a shared library.

#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <vector>

enum Result {
  SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_IMAGE = 200,
  INVALID_CONTEXT = 201, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700, LAUNCH_FAILED = 719, NOT_SUPPORTED = 801,
};
constexpr int GPUS = 3;
constexpr size_t MEMORY = 256 << 20, STACK = 64 << 10;

struct Gpu { int id; size_t used; bool readable_by[GPUS]; };  // also its context, and its memory pool
struct Stream { Gpu* gpu; std::deque<std::function<void()>> work; size_t queued, done; };
struct Event { Stream* stream; size_t position; };
struct Allocation { Gpu* gpu; size_t size; };
struct Kernel { void (*call)(void**); const char* parameters; unsigned most_threads; bool has_barrier; };
struct LaunchConfig { unsigned grid[3], block[3], shared_bytes; Stream* stream; };
struct Location { int type, id; };
struct Access { Location location; int flags; };
struct Dim { unsigned x; };

static Gpu gpus[GPUS] = {{0}, {1}, {2}};
static thread_local Gpu* current;
static auto& allocations = *new std::map<char*, Allocation>;  // outlives the last buffer's destructor
static Result fault = SUCCESS;

static Result enqueue(Stream* stream, std::function<void()> work) {
  stream->work.push_back(work);
  stream->queued++;
  return SUCCESS;
}

static void run_until(Stream* stream, size_t position) {
  while (stream->done < position) {
    auto work = stream->work.front();
    stream->work.pop_front();
    work();
    stream->done++;
  }
}

static bool holds(Gpu* gpu, char* start, size_t size) {
  auto after = allocations.upper_bound(start);
  if (after == allocations.begin()) return false;
  auto& [base, allocation] = *--after;
  return allocation.gpu == gpu && start + size <= base + allocation.size;
}

static Result copy(Stream* stream, char* target, const char* source, size_t size, bool is_valid) {
  return is_valid ? enqueue(stream, [=] { memcpy(target, source, size); }) : INVALID_VALUE;
}

// ---- Threads

extern "C" { Dim threadIdx, blockIdx, gridDim; }
static ucontext_t scheduler, threads[1024];
static int reached;  // the line of the barrier at which the last thread stopped, or 0 if it returned
static const Kernel* running;
static void** running_arguments;

extern "C" void wait_at_barrier(int line) {
  reached = line;
  swapcontext(&threads[threadIdx.x], &scheduler);
}

static void run_block(unsigned count, bool backwards) {
  static char stacks[1024][STACK];
  for (unsigned i = 0; running->has_barrier && i < count; i++) {
    getcontext(&threads[i]);
    threads[i].uc_stack = {stacks[i], 0, STACK};
    threads[i].uc_link = &scheduler;
    makecontext(&threads[i], [] { running->call(running_arguments); reached = 0; }, 0);
  }
  reached = 0;
  do {
    for (unsigned i = 0; i < count; i++) {
      int previous = reached;
      threadIdx.x = backwards ? count - 1 - i : i;
      if (running->has_barrier) swapcontext(&scheduler, &threads[threadIdx.x]);
      else running->call(running_arguments);
      if (i > 0 && reached != previous) fault = LAUNCH_FAILED;  // the threads disagree on a barrier
    }
  } while (reached && !fault);
}

// ---- The driver API

extern "C" {
Result cuInit(unsigned) { return getenv("EMULATOR_NO_DEVICE") ? NO_DEVICE : SUCCESS; }
Result cuDriverGetVersion(int* version) { return *version = 12090, SUCCESS; }
Result cuGetErrorName(Result error, const char** name) {
  static std::map<int, const char*> names = {
      {INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE"}, {OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
      {NO_DEVICE, "CUDA_ERROR_NO_DEVICE"}, {INVALID_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT"},
      {ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS"}, {LAUNCH_FAILED, "CUDA_ERROR_LAUNCH_FAILED"}};
  return *name = names.count(error) ? names[error] : "CUDA_ERROR_UNKNOWN", SUCCESS;
}
Result cuGetErrorString(Result error, const char** text) { return cuGetErrorName(error, text); }

Result cuDeviceGetCount(int* count) { return *count = GPUS, SUCCESS; }
Result cuDeviceGet(int* device, int id) { return *device = id, id < GPUS ? SUCCESS : INVALID_DEVICE; }
Result cuDeviceGetName(char* name, int size, int id) { return snprintf(name, size, "Emulated GPU %d", id), SUCCESS; }
Result cuDeviceTotalMem(size_t* size, int) { return *size = MEMORY, SUCCESS; }
Result cuDeviceCanAccessPeer(int* can, int id, int peer) { return *can = id + peer == 1, SUCCESS; }
Result cuDeviceGetAttribute(int* value, int attribute, int) {
  enum { MAJOR = 75, MINOR = 76, MEMORY_POOLS = 115 };
  *value = attribute == MAJOR ? 8 : attribute == MEMORY_POOLS;
  return attribute == MAJOR || attribute == MINOR || attribute == MEMORY_POOLS ? SUCCESS : INVALID_VALUE;
}

Result cuDevicePrimaryCtxRetain(Gpu** context, int id) { return *context = &gpus[id], SUCCESS; }
Result cuDevicePrimaryCtxRelease(int) { return SUCCESS; }
Result cuCtxGetCurrent(Gpu** context) { return *context = current, SUCCESS; }
Result cuCtxSetCurrent(Gpu* context) { return current = context, SUCCESS; }
Result cuCtxGetDevice(int* id) { return current ? *id = current->id, SUCCESS : INVALID_CONTEXT; }
Result cuCtxGetStreamPriorityRange(int* least, int* greatest) { return *least = *greatest = 0, SUCCESS; }

Result cuStreamCreateWithPriority(Stream** stream, unsigned, int) {
  return *stream = new Stream{current}, current ? SUCCESS : INVALID_CONTEXT;
}
Result cuThreadExchangeStreamCaptureMode(int*) { return SUCCESS; }
Result cuStreamIsCapturing(Stream*, int* status) { return *status = 0, SUCCESS; }
Result cuStreamDestroy(Stream*) { return SUCCESS; }
Result cuStreamGetCtx(Stream* stream, Gpu** context) { return *context = stream->gpu, SUCCESS; }
Result cuStreamSynchronize(Stream* stream) { return run_until(stream, stream->queued), fault; }
Result cuEventCreate(Event** event, unsigned) { return *event = new Event{}, current ? SUCCESS : INVALID_CONTEXT; }
Result cuEventDestroy(Event* event) { return delete event, SUCCESS; }
Result cuEventRecord(Event* event, Stream* stream) { return *event = {stream, stream->queued}, SUCCESS; }
Result cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  return enqueue(stream, [recorded = *event] { run_until(recorded.stream, recorded.position); });
}

Result cuDeviceGetMemPool(Gpu** pool, int id) { return *pool = &gpus[id], SUCCESS; }
Result cuMemPoolGetAttribute(Gpu*, int, uint64_t* value) { return *value = 0, SUCCESS; }
Result cuMemPoolSetAttribute(Gpu*, int, void*) { return SUCCESS; }
Result cuMemPoolGetAccess(int* flags, Gpu* pool, Location* at) { return *flags = 3 * pool->readable_by[at->id], SUCCESS; }
Result cuMemPoolSetAccess(Gpu* pool, Access* accesses, size_t count) {
  for (Access* access = accesses; access < accesses + count; access++) {
    if (pool->id + access->location.id != 1) return INVALID_DEVICE;
    pool->readable_by[access->location.id] = access->flags;
  }
  return SUCCESS;
}
Result cuMemAllocFromPoolAsync(char** start, size_t size, Gpu* pool, Stream*) {
  if (pool->used + size > MEMORY) return OUT_OF_MEMORY;
  size_t page = getpagesize(), mapped = (size + page - 1) / page * page;
  char* base = (char*)mmap(nullptr, mapped + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(base + mapped, page, PROT_NONE);
  *start = base + (mapped - size) / 64 * 64;
  memset(*start, 0xff, size);
  allocations[*start] = {pool, size};
  pool->used += size;
  return SUCCESS;
}
Result cuMemFreeAsync(char* start, Stream* stream) {
  auto [gpu, size] = allocations.at(start);
  allocations.erase(start);
  gpu->used -= size;
  size_t page = getpagesize(), before = (uintptr_t)start % page;
  return enqueue(stream, [=, size = size] { munmap(start - before, before + size + page); });
}

Result cuMemcpyHtoDAsync(char* target, const char* source, size_t size, Stream* stream) {
  return copy(stream, target, source, size, holds(stream->gpu, target, size));
}
Result cuMemcpyDtoHAsync(char* target, char* source, size_t size, Stream* stream) {
  return copy(stream, target, source, size, holds(stream->gpu, source, size));
}
Result cuMemcpyDtoDAsync(char* target, char* source, size_t size, Stream* stream) {
  return copy(stream, target, source, size, holds(stream->gpu, target, size) && holds(stream->gpu, source, size));
}
Result cuMemcpyPeerAsync(char* target, Gpu* here, char* source, Gpu* there, size_t size, Stream* stream) {
  bool missed_direct_path = here->id + there->id == 1 && !there->readable_by[here->id];
  return copy(stream, target, source, size, holds(here, target, size) && holds(there, source, size) && !missed_direct_path);
}
Result cuMemsetD8Async(char* target, unsigned char value, size_t size, Stream* stream) {
  return holds(stream->gpu, target, size) ? enqueue(stream, [=] { memset(target, value, size); }) : INVALID_VALUE;
}

Result cuLibraryLoadData(void** library, const char* path, void*, void*, unsigned, void*, void*, unsigned) {
  return (*library = dlopen(path, RTLD_NOW)) ? SUCCESS : INVALID_IMAGE;
}
Result cuLibraryUnload(void*) { return SUCCESS; }
Result cuLibraryGetKernel(void** kernel, void* library, const char* name) {
  char symbol[256];
  snprintf(symbol, sizeof symbol, "describe_%s", name);
  return (*kernel = dlsym(library, symbol)) ? SUCCESS : NOT_FOUND;
}

Result cuLaunchKernelEx(const LaunchConfig* config, const Kernel* kernel, void** arguments, void**) {
  unsigned blocks = config->grid[0], count = config->block[0];
  if (current != config->stream->gpu) return INVALID_CONTEXT;
  if (blocks == 0 || blocks > INT32_MAX || count == 0 || count > kernel->most_threads) return INVALID_VALUE;
  std::vector<uint64_t> values(strlen(kernel->parameters));  // a parameter is '*', or a digit: its size
  for (size_t i = 0; i < values.size(); i++) {
    bool is_pointer = kernel->parameters[i] == '*';
    memcpy(&values[i], arguments[i], is_pointer ? 8 : kernel->parameters[i] - '0');
    if (is_pointer && !holds(current, (char*)values[i], 0)) return ILLEGAL_ADDRESS;
  }
  bool backwards = getenv("EMULATOR_BACKWARDS");
  return enqueue(config->stream, [=]() mutable {
    std::vector<void*> addresses;
    for (uint64_t& value : values) addresses.push_back(&value);
    running = kernel, running_arguments = addresses.data(), gridDim.x = blocks;
    for (unsigned i = 0; i < blocks && !fault; i++) {
      blockIdx.x = backwards ? blocks - 1 - i : i;
      run_block(count, backwards);
    }
  });
}

// cuda-core insists that many more functions exist. Calling one fails.
static Result unemulated() { return NOT_SUPPORTED; }

Result cuGetProcAddress_v2(const char* name, void** function, int, uint64_t, int* status) {
  static void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  void* found = dlsym(self, name);
  *function = found ? found : (void*)unemulated;
  if (status) *status = 0;
  return SUCCESS;
}
}
