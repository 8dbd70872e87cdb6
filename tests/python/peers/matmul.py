import torch.nn.functional as F

OPERATORS = {
    "matmul": lambda a, b: a @ b,
    "linear": lambda x, weights, bias: F.linear(x, weights, bias),
}
