/* Written against release 0.2. It runs in its own folder. */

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

static DLTensor vector_of(float* data, int64_t* length) {
  const DLTensor tensor = {
      .data = data, .device = {kDLCPU, 0}, .ndim = 1, .dtype = {kDLFloat, 32, 1}, .shape = length};
  return tensor;
}

/* An elementwise program on the caller's own tensor, in place. */
static void program(ow_context* context) {
  float values[] = {1, -2, 3};
  int64_t length = 3;
  const DLTensor x = vector_of(values, &length);
  ow_call* call;
  int32_t factors[2];
  int32_t product;
  int32_t positive;
  OK(ow_call_create("elementwise", &call));
  OK(ow_call_add_operand_tensor(call, &x, &factors[0]));
  OK(ow_call_add_number(call, 2, &factors[1]));
  OK(ow_call_add_step(call, "mul", NULL, factors, 2, 0, &product));
  OK(ow_call_add_step(call, "relu", NULL, &product, 1, 0, &positive));
  OK(ow_call_add_result(call, positive));
  OK(ow_call_set_output_tensor(call, 0, OW_WRITE, &x));
  OK(ow_call_run(call, context));
  CHECK(values[0] == 2 && values[1] == 0 && values[2] == 6);
  ow_call_free(call);
}

/* A graph that squares all elements but the last, for any length. */
static void graph(ow_context* context) {
  ow_graph* g;
  int64_t n;
  int64_t slice[] = {0, 0, 0, 1};
  int32_t x;
  int32_t factors[2];
  int32_t squares;
  OK(ow_graph_create(&g));
  OK(ow_graph_add_axis(g, "n", &n));
  OK(ow_graph_add_input(g, "x", "f32", 1, &n, &x));
  OK(ow_graph_combine_sizes(g, "-", n, 1, &slice[2]));
  OK(ow_graph_add_view(g, "slice", x, slice, 4, &factors[0]));
  factors[1] = factors[0];
  OK(ow_graph_add_call(g, "mul", NULL, factors, 2, &squares, 1));
  OK(ow_graph_add_output(g, "squares", squares));
  ow_engine* engine;
  OK(ow_graph_compile(g, NULL, context, &engine));
  ow_graph_free(g);

  float values[] = {1, 2, 3, 4};
  float totals[] = {0, 0, 0};
  for (int64_t length = 2; length <= 4; ++length) {
    int64_t shorter = length - 1;
    const DLTensor input = vector_of(values, &length);
    const DLTensor output = vector_of(totals, &shorter);
    OK(ow_engine_set_input_tensor(engine, 0, &input));
    OK(ow_engine_set_output_tensor(engine, 0, OW_ACCUMULATE, &output));
    OK(ow_engine_run(engine, context));
  }
  CHECK(totals[0] == 3 && totals[1] == 8 && totals[2] == 9);
  ow_engine_free(engine);
}

/* A saved engine, loaded from memory, which adds 2 * x to its state. */
static void saved_engine(ow_context* context) {
  static char bytes[1 << 16];
  FILE* file = fopen("stateful.engine", "rb");
  CHECK(file != NULL);
  const int64_t size = (int64_t)fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  ow_engine* engine;
  OK(ow_engine_load_from_memory(bytes, size, NULL, NULL, context, &engine));

  _Alignas(16) float total[] = {10, 20};
  float values[] = {1, 2};
  int64_t length = 2;
  const DLTensor state = vector_of(total, &length);
  const DLTensor x = vector_of(values, &length);
  OK(ow_engine_set_input_tensor(engine, 0, &state));
  OK(ow_engine_set_input_tensor(engine, 1, &x));
  OK(ow_engine_run(engine, context));
  CHECK(total[0] == 12 && total[1] == 24);
  ow_engine_free(engine);
}

int main(void) {
  ow_context* context;
  OK(ow_context_create(NULL, NULL, NULL, NULL, &context));
  program(context);
  graph(context);
  saved_engine(context);
  ow_context_free(context);
  return EXIT_SUCCESS;
}
