// A libcuda.so.1 that is like the toolkit's stub, but accepts any code. With it, cuDNN finishes the
// plans that it compiles at run time, so they can be serialized and reloaded. cuDNN looks all these
// functions up by name, and each is declared with only the parameters that it uses.

namespace {

constexpr int kSuccess = 0;
constexpr int kStubLibrary = 34;

int give_handle(const void** handle) {
  *handle = &kSuccess;
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int cuLibraryLoadData(const void** library) { return give_handle(library); }
extern "C" int cuLibraryGetKernel(const void** kernel) { return give_handle(kernel); }
extern "C" int cuLibraryUnload() { return kSuccess; }

#define OW_STUB(name) \
  extern "C" int name() { return kStubLibrary; }

OW_STUB(cuCtxGetCurrent)
OW_STUB(cuCtxGetLimit)
OW_STUB(cuCtxPopCurrent)
OW_STUB(cuCtxPushCurrent)
OW_STUB(cuDeviceGet)
OW_STUB(cuDeviceGetCount)
OW_STUB(cuDriverGetVersion)
OW_STUB(cuGetErrorName)
OW_STUB(cuGetErrorString)
OW_STUB(cuInit)
OW_STUB(cuKernelGetAttribute)
OW_STUB(cuKernelSetAttribute)
OW_STUB(cuLaunchCooperativeKernel)
OW_STUB(cuLaunchKernel)
OW_STUB(cuLaunchKernelEx)
OW_STUB(cuLibraryLoadFromFile)
OW_STUB(cuLinkAddData)
OW_STUB(cuLinkComplete)
OW_STUB(cuLinkCreate)
OW_STUB(cuLinkDestroy)
OW_STUB(cuOccupancyMaxPotentialClusterSize)
OW_STUB(cuStreamGetCtx)
// NOLINTEND(readability-identifier-naming)
