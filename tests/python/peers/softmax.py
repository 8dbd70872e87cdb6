def softmax(x, axis):
    return x.softmax(axis)


def log_softmax(x, axis):
    return x.log_softmax(axis)
