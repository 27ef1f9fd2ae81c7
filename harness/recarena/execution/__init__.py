"""Running jobs: environments, worker processes, the job cache and Dask."""
