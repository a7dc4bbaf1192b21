import numpy as np
import torch
from torch.testing import assert_close

from horl_hpc.models.temporal import horl_linear
from horl_hpc.models.temporal.pca import PCA
from tests.models.support import assert_all_have_finite_gradients, clip_batch
from tests.models.temporal.support import videos
from tests.support import ANIMALS


def test_it_agrees_with_an_svd_up_to_signs():
    rows = np.random.default_rng(0).random((50, 6), dtype=np.float32) * np.arange(1, 7, dtype=np.float32)
    left, values, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    pca = PCA(6, 3)
    pca.fit(torch.tensor(rows).split(16))
    assert_close(pca(torch.tensor(rows)).abs(), torch.tensor(left * values)[:, :3].abs(), atol=1e-4, rtol=0)


def test_a_few_rows_of_mostly_unused_cells_are_kept_whole():
    rows = torch.zeros(20, 36, 26)
    rows[:, ::9] = torch.rand(20, 4, 26, generator=torch.Generator().manual_seed(0)) ** 20
    pca = PCA(36 * 26, 256)
    pca.fit([rows.flatten(1)])
    assert_close(pca(rows.flatten(1)) @ pca.components + pca.mean, rows.flatten(1))


def test_horl_linear_fixes_its_bottleneck_even_one_wider_than_the_matrix():
    model, batch = horl_linear.build(horl_linear.Settings(pca=True, bottleneck=16), ANIMALS), clip_batch(*videos())
    model.calibrate([batch])
    narrow, matrices = model.refiner.encode[1], model.matrices(batch).flatten(1)
    assert_close(narrow(matrices) @ narrow.components + narrow.mean, matrices)
    assert not list(narrow.parameters())
    assert_all_have_finite_gradients(model, model.losses(batch))
