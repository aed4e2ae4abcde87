"""The mean loss and its gradient over the chunks of a Dask array, on a local cluster."""

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import fyfp


def value_and_grad(loss: fyfp.Loss, y: da.Array, theta: da.Array) -> tuple[da.Array, da.Array]:
    """Lazy values and gradients. Rows that were split between chunks are joined first."""
    signature = "(),(k)->(),(k)" if y.ndim < theta.ndim else "(k),(k)->(),(k)"
    return da.apply_gufunc(
        loss.value_and_grad, signature, y, theta, output_dtypes=(float, float), allow_rechunk=True
    )


if __name__ == "__main__":
    rng = da.random.default_rng(0)
    theta = rng.normal(size=(40_000, 50), chunks=(10_000, 25))
    labels = rng.integers(50, size=40_000, chunks=8_000)
    weights = rng.random((40_000, 50), chunks=(10_000, 50))
    loss = fyfp.get_loss("fp_logistic")

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        client.run(fyfp.set_num_threads, 1)  # Dask already keeps every core busy.
        for y in (labels, weights / weights.sum(axis=1, keepdims=True)):
            values, grads = da.compute(*value_and_grad(loss, y, theta))
            same = map(np.array_equal, (values, grads), loss.value_and_grad(y.compute(), theta.compute()))
            print(f"mean loss {values.mean():.4f}; the same bits as one call: {all(same)}")
