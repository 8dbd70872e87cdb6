/* Written against release 0.1. It runs in its own folder. */

#include <opweave/opweave.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\n", line, ow_error_message());
  exit(EXIT_FAILURE);
}

#define CHECK(condition) check(condition, __LINE__)
#define OK(call) CHECK((call) == OW_OK)

static ow_array* wrap(float* data, int64_t rows, int64_t columns) {
  int64_t shape[] = {rows, columns};
  const DLTensor tensor = {
      .data = data, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  ow_array* array;
  OK(ow_array_borrow(&tensor, &array));
  return array;
}

int main(void) {
  ow_policy* policy;
  ow_context* context;
  OK(ow_policy_create(&policy));
  OK(ow_set_int(ow_policy_fields(policy), "threads", 1));
  OK(ow_set_string(ow_policy_fields(policy), "precision", "f32"));
  OK(ow_context_create(policy, NULL, NULL, NULL, &context));

  float values[] = {1, -2, 3, 4};
  ow_array* a = wrap(values, 2, 2);
  ow_call* call;
  int64_t added_back;
  OK(ow_call_create("matmul", &call));
  OK(ow_call_set_input(call, 0, a));
  OK(ow_call_set_input(call, 1, a));
  OK(ow_call_add_epilogue(call, "relu", NULL));
  OK(ow_call_set_output(call, 0, OW_ACCUMULATE, a));
  OK(ow_call_run(call, context));
  OK(ow_context_counter(context, "add_back", &added_back));
  CHECK(values[0] == 1 && values[1] == -2 && values[2] == 18 && values[3] == 14 && added_back == 1);

  ow_engine* engine;
  OK(ow_engine_load("from_onnx.engine", NULL, context, &engine));
  OK(ow_engine_set_input(engine, 0, a));
  OK(ow_engine_set_output(engine, 0, a));
  OK(ow_engine_run(engine, context));
  CHECK(values[0] == 2 && values[1] == -6 && values[2] == 36 && values[3] == 42);

  /* Compiled programs hold these as numbers. */
  ow_array* row = wrap(values, 1, 3);
  OK(ow_call_set_input(call, 1, row));
  OK(ow_call_set_output(call, 0, 0, NULL));
  CHECK(ow_call_run(call, context) == 2);
  CHECK(OW_ACCUMULATE == 1 && OW_SKIP == 2 && OW_ERROR_STORE == 13 && OW_TYPE_STRINGS == 6);

  ow_engine_free(engine);
  ow_call_free(call);
  ow_array_free(row);
  ow_array_free(a);
  ow_context_free(context);
  ow_policy_free(policy);
  return EXIT_SUCCESS;
}
