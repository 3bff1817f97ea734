from tensor_parallel import tensor_parallel


def pytest_compat_wrap_model(model):
    return tensor_parallel(model, [model.device, model.device], sharded=False)
