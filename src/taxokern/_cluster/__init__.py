"""Parallel work on several machines, through Dask, while joblib's Dask backend is active."""

from taxokern._cluster._entry import cluster_map, connected, on_cluster

__all__ = ["cluster_map", "connected", "on_cluster"]
