/* A small framework on the C interface. It has its own tensors, memory and autograd, and trains a
 * transformer block twice: call by call, and then as one graph for sequences of any length. */

#include <opweave/opweave.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 4, HEADS = 4, DEPTH = 8, WIDTH = 32, HIDDEN = 64, STEPS = 40, MOST_OPERANDS = 12 };
enum { Q, K, V, OUT, UP, DOWN, X, TARGETS, INPUTS }; /* A step's inputs. The weights come first. */

typedef struct Tensor {
  DLTensor dl; /* For eager mode. */
  int64_t shape[4];
  int32_t value; /* For graph mode. */
  struct Tensor* grad;
} Tensor;
typedef struct {
  const char* op;
  Tensor *in[MOST_OPERANDS], *out[MOST_OPERANDS];
} Node;

static Tensor tensors[256]; /* These three are stacks, which each step pops. */
static float memory[1 << 18];
static Node tape[32];
static int64_t tensor_count, memory_used, tape_length;
static ow_graph* graph; /* Null in eager mode. */
static int64_t length;  /* A number in eager mode, and a dynamic axis in graph mode. */

static void check(ow_status status) {
  if (status != OW_OK) fprintf(stderr, "%s\n", ow_error_message()), exit(EXIT_FAILURE);
}

static Tensor* tensor(int32_t rank, const int64_t* shape) {
  Tensor* t = &tensors[tensor_count++];
  *t = (Tensor){.dl = {&memory[memory_used], {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, t->shape, 0, 0}};
  int64_t size = 1;
  for (int i = 0; i < rank; ++i) size *= t->shape[i] = shape[i];
  memory_used += size;
  return t;
}

/* One reusable call for each operator. It keeps that operator's options. */
static ow_call* call_of(const char* op) {
  static char names[32][32];
  static ow_call* calls[32];
  int i = 0;
  while (calls[i] && strcmp(names[i], op) != 0) ++i;
  if (!calls[i]) check(ow_call_create(op, &calls[i])), snprintf(names[i], 32, "%s", op);
  return calls[i];
}
static ow_fields* options(const char* op) { return ow_call_options(call_of(op)); }

/* Runs the node's operator, or adds it to the graph. Outputs that are not given are made. */
static Node run(Node node) {
  ow_call* call = call_of(node.op);
  int32_t inputs, outputs, rank = 0, in[MOST_OPERANDS], out[MOST_OPERANDS];
  check(ow_operator_describe(node.op, NULL, &inputs, &outputs, NULL));
  for (int i = 0; i < inputs; ++i) {
    if (graph) in[i] = node.in[i] ? node.in[i]->value : OW_ABSENT;
    if (!graph) check(ow_call_set_input_tensor(call, i, node.in[i] ? &node.in[i]->dl : NULL));
  }
  if (graph) check(ow_graph_add_call(graph, node.op, options(node.op), in, inputs, out, outputs));
  for (int i = 0; i < outputs; ++i) {
    const char* dtype = NULL; /* Stays null for a result that this call does not have. */
    const int64_t* shape = NULL;
    if (!graph) check(ow_call_infer(call, i, &dtype, &rank, &shape));
    Tensor* y = node.out[i] = node.out[i] ? node.out[i] : tensor(rank, shape);
    if (graph) y->value = out[i];
    if (!graph) check(ow_call_set_output_tensor(call, i, OW_WRITE, dtype ? &y->dl : NULL));
  }
  if (!graph) check(ow_call_run(call, NULL));
  return node;
}
#define RUN(name, ...) run((Node){.op = (name), .in = {__VA_ARGS__}})
static Tensor* record(Node node) { return (tape[tape_length++] = node).out[0]; }
#define CALL(...) record(RUN(__VA_ARGS__))

/* A backward operator names its operands after those of the forward call. */
static Tensor* operand(const Node* node, const char* wanted) {
  const char* name;
  if (strcmp(wanted, "grad") == 0) return node->out[0]->grad;
  if (strcmp(wanted, "result") == 0) return node->out[0];
  for (int i = 0; ow_operator_input(node->op, i, &name, NULL) == OW_OK; ++i)
    if (strcmp(name, wanted) == 0) return node->in[i];
  for (int i = 0; ow_operator_output(node->op, i, &name, NULL) == OW_OK; ++i)
    if (strcmp(name, wanted) == 0) return node->out[i];
  return NULL;
}

static void backward(const Node* node) {
  char op[32];
  const char* name;
  snprintf(op, sizeof op, "%s_backward", node->op);
  Node back = {.op = op};
  for (int i = 0; !ow_operator_input(op, i, &name, NULL); ++i) back.in[i] = operand(node, name);
  back = run(back);
  for (int i = 0; !ow_operator_output(op, i, &name, NULL); ++i) {
    Tensor* x = operand(node, name + strlen("grad_"));
    if (x) x->grad = x->grad ? RUN("add", x->grad, back.out[i]).out[0] : back.out[i];
  }
}

/* One step of training, which gives the loss. Each head has its own matrices, and matmul broadcasts
 * the tokens over them. */
static Tensor* step(Tensor** in) {
  const int64_t tokens[] = {BATCH, 1, length, WIDTH}, heads[] = {BATCH, HEADS, length, WIDTH};
  check(ow_set_ints(options("add_backward"), "a_shape", 4, tokens));
  check(ow_set_ints(options("add_backward"), "b_shape", 4, tokens));
  check(ow_set_ints(options("sum_backward"), "x_shape", 4, heads));

  Tensor *normed = CALL("rms_norm", in[X]), *qkv[3];
  for (int i = Q; i <= V; ++i) qkv[i] = CALL("matmul", normed, in[i]);
  Tensor* attended = CALL("attention", qkv[Q], qkv[K], qkv[V]);
  Tensor* x = CALL("add", in[X], CALL("sum", CALL("matmul", attended, in[OUT])));
  Tensor* hidden = CALL("gelu", CALL("matmul", CALL("rms_norm", x), in[UP]));
  Tensor* loss = CALL("mse_loss", CALL("add", x, CALL("matmul", hidden, in[DOWN])), in[TARGETS]);

  loss->grad = RUN("fill", NULL).out[0];
  while (tape_length > 0) backward(&tape[--tape_length]);
  for (int i = 0; i < X; in[i++]->grad = NULL)
    run((Node){"sgd_step", {in[i], in[i]->grad}, {in[i]}});
  return loss;
}

/* Input number `i`: one of the graph, or else random numbers. The targets are zeros. */
static Tensor* input(int i, const char* name) {
  const int64_t weights[][4] = {
      {1, HEADS, DEPTH, WIDTH}, {1, 1, WIDTH, HIDDEN}, {1, 1, HIDDEN, WIDTH}};
  const int64_t projection[] = {1, HEADS, WIDTH, DEPTH}, tokens[] = {BATCH, 1, length, WIDTH};
  const int64_t* shape = i < OUT ? projection : i < X ? weights[i - OUT] : tokens;
  Tensor* t = tensor(graph ? 0 : 4, shape);
  if (graph) check(ow_graph_add_input(graph, name, "f32", 4, shape, &t->value));
  for (float* p = t->dl.data; p < &memory[memory_used]; ++p)
    *p = i == TARGETS ? 0 : (float)(rand() % 201 - 100) / (i == X ? 100.0F : 500.0F);
  return t;
}

/* Records one step as a graph, whose outputs are the new weights and the loss. */
static ow_engine* compile(void) {
  const char* const names[] = {"q", "k", "v", "out", "up", "down", "x", "targets"};
  Tensor* in[INPUTS];
  ow_engine* engine;
  check(ow_graph_create(&graph));
  check(ow_graph_add_axis(graph, "length", &length));
  for (int i = 0; i < INPUTS; ++i) in[i] = input(i, names[i]);
  const Tensor* loss = step(in);
  for (int i = 0; i < X; ++i) check(ow_graph_add_output(graph, names[i], in[i]->value));
  check(ow_graph_add_output(graph, "loss", loss->value));
  check(ow_graph_compile(graph, NULL, NULL, &engine));
  ow_graph_free(graph), graph = NULL;
  return engine;
}

/* Teaches the block to cancel its input, eagerly if there is no engine. Gives each step's loss. */
static void train(ow_engine* engine, float* losses) {
  Tensor* in[INPUTS];
  srand(1);
  for (int i = 0; i < X; ++i) in[i] = input(i, NULL);
  const int64_t kept_tensors = tensor_count, kept_memory = memory_used;
  for (int n = 0; n < STEPS; ++n, tensor_count = kept_tensors, memory_used = kept_memory) {
    length = 8 + n % 5, in[X] = input(X, NULL), in[TARGETS] = input(TARGETS, NULL);
    const Tensor* loss = engine ? tensor(0, NULL) : step(in);
    if (engine) {
      for (int i = 0; i < INPUTS; ++i) check(ow_engine_set_input_tensor(engine, i, &in[i]->dl));
      for (int i = 0; i <= X; ++i)
        check(ow_engine_set_output_tensor(engine, i, OW_WRITE, i < X ? &in[i]->dl : &loss->dl));
      check(ow_engine_run(engine, NULL));
    }
    losses[n] = *(float*)loss->dl.data;
  }
}

int main(void) {
  for (int i = 0; i < 2; ++i) { /* A backward operator takes the options of its forward call. */
    check(ow_set_int(options(i ? "attention_backward" : "attention"), "causal", 1));
    check(ow_set_int(options(i ? "sum_backward" : "sum"), "axes", 1));
    check(ow_set_int(options(i ? "sum_backward" : "sum"), "keep_dims", 1));
  }
  check(ow_set_real(options("fill"), "value", 1));
  check(ow_set_real(options("sgd_step"), "learning_rate", 1));
  float eager[STEPS], compiled[STEPS];
  ow_engine* engine = compile();
  train(NULL, eager), train(engine, compiled);
  ow_engine_free(engine);

  int is_right = eager[STEPS - 1] < eager[0] / 2;
  for (int n = 0; n < STEPS; ++n) {
    if (n % 13 == 0)
      printf("Step %2d: loss %.4f eagerly, %.4f as a graph\n", n, eager[n], compiled[n]);
    is_right &= compiled[n] > 0.999 * eager[n] && compiled[n] < 1.001 * eager[n];
  }
  return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
