import torch


def take_step(optimizer, parameter, grad, state):
    parameter.grad = grad.to(parameter.dtype)
    optimizer.state[parameter] = state
    optimizer.step()


def sgd_step(parameter, grad, momentum_buffer, learning_rate, first_step, **options):
    state = {"momentum_buffer": None if first_step else momentum_buffer}
    take_step(torch.optim.SGD([parameter], learning_rate, **options), parameter, grad, state)
    return parameter, state["momentum_buffer"]


def adamw_step(
    parameter,
    grad,
    first_moment,
    second_moment,
    learning_rate,
    beta1,
    beta2,
    epsilon,
    step,
    **options,
):
    state = {"step": torch.tensor(step - 1.0), "exp_avg": first_moment, "exp_avg_sq": second_moment}
    optimizer = torch.optim.AdamW([parameter], learning_rate, (beta1, beta2), epsilon, **options)
    take_step(optimizer, parameter, grad, state)
    return parameter, first_moment, second_moment
