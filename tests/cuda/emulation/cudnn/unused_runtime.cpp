// What cudnn-frontend takes from the runtime for features that the backend does not use. These
// definitions are weak, and give way to any that the emulation has.

#include <cstdio>
#include <cstdlib>

// NOLINTBEGIN(readability-identifier-naming)

#define OW_UNUSED(name)                             \
  extern "C" [[gnu::weak]] int name() {             \
    std::fputs(#name " is not emulated\n", stderr); \
    std::abort();                                   \
  }

OW_UNUSED(cudaEventCreate)
OW_UNUSED(cudaFree)
OW_UNUSED(cudaGetLastError)
OW_UNUSED(cudaKernelSetAttributeForDevice)
OW_UNUSED(cudaLaunchKernel)
OW_UNUSED(cudaLibraryGetKernel)
OW_UNUSED(cudaLibraryLoadData)
OW_UNUSED(cudaLibraryUnload)
OW_UNUSED(cudaMalloc)
OW_UNUSED(cudaPointerGetAttributes)
OW_UNUSED(cudaStreamCreate)
OW_UNUSED(cudaStreamIsCapturing)

/// The frontend then leaves the thread's driver context alone.
extern "C" int cudaGetDriverEntryPointByVersion() {
  constexpr int kNotSupported = 801;
  return kNotSupported;
}

// NOLINTEND(readability-identifier-naming)
