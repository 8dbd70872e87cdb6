OPERATORS = {
    "relu": lambda x: x.relu(),
    "add": lambda a, b: a + b,
    "mul": lambda a, b: a * b,
}
