/* A convolution through the C interface, over the caller's memory and with its allocator. */

#define _POSIX_C_SOURCE 200112L /* for posix_memalign */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "opweave/opweave.h"

static void check(ow_status status) {
  if (status == OW_OK) return;
  fprintf(stderr, "%s\n", ow_error_message());
  exit(EXIT_FAILURE);
}

/* The allocator keeps count of the bytes that are out. */
static void* allocate(void* user, int64_t bytes, int64_t alignment, DLDevice device) {
  void* data = NULL;
  if (device.device_type != kDLCPU || posix_memalign(&data, alignment, bytes) != 0) return NULL;
  *(int64_t*)user += bytes;
  return data;
}

static void release(void* user, void* data, int64_t bytes, DLDevice device) {
  (void)device;
  *(int64_t*)user -= bytes;
  free(data);
}

/* A row-major array over `data`, without a copy. */
static ow_array* wrap(float* data, int32_t rank, const int64_t* shape) {
  const DLTensor tensor = {.data = data,
                           .device = {kDLCPU, 0},
                           .ndim = rank,
                           .dtype = {kDLFloat, 32, 1},
                           .shape = (int64_t*)shape};
  ow_array* array;
  check(ow_array_borrow(&tensor, &array));
  return array;
}

int main(void) {
  int64_t bytes_out = 0;
  ow_policy* policy;
  ow_context* context;
  check(ow_policy_create(&policy));
  check(ow_set_int(ow_policy_fields(policy), "threads", 1));
  check(ow_context_create(policy, allocate, release, &bytes_out, &context));
  ow_policy_free(policy);

  float image[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  float box[] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
  ow_array* x = wrap(image, 4, (int64_t[]){1, 1, 3, 3});
  ow_array* weights = wrap(box, 4, (int64_t[]){1, 1, 3, 3});
  ow_call* conv;
  check(ow_call_create("conv", &conv));
  check(ow_call_set_input(conv, 0, x));
  check(ow_call_set_input(conv, 1, weights));
  check(ow_set_int(ow_call_options(conv), "padding", 1));

  /* Ask for the result's shape, and give it memory of our own. */
  int32_t rank;
  const int64_t* shape;
  check(ow_call_infer(conv, 0, NULL, &rank, &shape));
  int64_t size = 1;
  for (int32_t axis = 0; axis < rank; ++axis) size *= shape[axis];
  float* sums = malloc(size * sizeof(float));
  ow_array* y = wrap(sums, rank, shape);
  check(ow_call_set_output(conv, 0, OW_WRITE, y));

  int64_t workspace, scratch;
  const char* account;
  check(ow_call_explain(conv, context, &workspace, &scratch, &account));
  printf("%s", account);
  printf("The kernel needs %" PRId64 " of those %" PRId64 " bytes.\n", workspace, scratch);

  check(ow_call_run(conv, context));
  const float written = sums[4];
  check(ow_call_set_output(conv, 0, OW_ACCUMULATE, y));
  check(ow_call_run(conv, context));
  printf("The middle is %g, and %g after accumulating.\n", written, sums[4]);
  printf("Our allocator has %" PRId64 " bytes out.\n", bytes_out);

  /* With this stride the result no longer fits y, so the call fails and leaves y as it was. */
  check(ow_set_int(ow_call_options(conv), "stride", 2));
  const ow_status status = ow_call_run(conv, context);
  printf("As expected, error %" PRId32 ": %s\n", status, ow_error_message());
  const int right = written == 45 && sums[4] == 90 && status == OW_ERROR_SHAPE;

  ow_call_free(conv);
  ow_array_free(x);
  ow_array_free(weights);
  ow_array_free(y);
  ow_context_free(context);
  free(sums);
  return right && bytes_out == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
