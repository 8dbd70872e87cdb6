def sum(x, axes, keep_dims):
    return x if axes == [] else x.sum(axes, keepdim=keep_dims, dtype=x.dtype)
