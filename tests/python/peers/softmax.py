def softmax(x, axis):
    return x.softmax(axis)
