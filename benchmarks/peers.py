"""The same work done by other tools. Each function returns seconds."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from arch.bootstrap import MovingBlockBootstrap
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pymerkle import SqliteTree

ROW = b"2024-03-01T00:00:00Z,2,61224.16,60400.98,61237.97,62058.55"


def arch_bootstrap(origins: int, replicates: int) -> float:
    """Resampling alone: 112 paired series drawn together, and 7 strata by one matrix product."""
    random = np.random.default_rng(1)
    differences, strata = (random.normal(size=(origins, 112)), random.integers(0, 2, (origins, 7)).astype(float))
    started = time.perf_counter()
    bootstrap = MovingBlockBootstrap(24, differences, strata, seed=1)
    bootstrap.apply(lambda d, s: (s.T @ d / s.sum(axis=0)[:, None]).ravel(), replicates)
    return time.perf_counter() - started


def bare_signature_checks(count: int) -> float:
    """Nothing but Ed25519 checks in `cryptography`, on every core."""
    key, cores = Ed25519PrivateKey.generate(), os.cpu_count() or 1
    public, signature = key.public_key(), key.sign(ROW)

    def check(share: int) -> None:
        for _ in range(share):
            public.verify(signature, ROW)

    started = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(check, [count // cores] * cores))
    return time.perf_counter() - started


def pymerkle_bulk_append(path: Path, count: int) -> float:
    with SqliteTree(str(path)) as tree:
        started = time.perf_counter()
        tree.append_entries([ROW] * count)
        return time.perf_counter() - started


def pymerkle_inclusion_proofs(path: Path, size: int, indexes: list[int]) -> float:
    """With its cache warm."""
    with SqliteTree(str(path)) as tree:
        tree.append_entries([ROW] * size)
        tree.prove_inclusion(1)
        started = time.perf_counter()
        for index in indexes:
            tree.prove_inclusion(index + 1)
        return time.perf_counter() - started
