"""`cluster`: k-means on unit vectors, fitted to a sample so that memory does not grow with the input."""

import math
import random
from contextlib import suppress
from functools import cached_property

lazy import numpy as np
lazy from numpy.typing import NDArray
lazy from sklearn.cluster import KMeans
lazy from sklearn.metrics import silhouette_score

from clinker_engine.jobs.actions.documents import ClusterAction
from clinker_engine.runtime.jobs.events import NUMBER_TYPES, Event, EventBatch, EventError
from clinker_engine.runtime.jobs.fields import FieldAccessor
from clinker_engine.runtime.jobs.handler import ActionHandler

MAX_SAMPLE_VECTORS = 2000
MAX_AUTOMATIC_CLUSTERS = 12


class ClusterHandler(ActionHandler[ClusterAction]):
    """Clusters are numbered in order of first appearance. The result is deterministic."""

    needs_all_input = True

    def start(self) -> None:
        self._source_field = FieldAccessor(self.action.input_field)
        self._target_field = FieldAccessor(self.action.output_field)
        self._sample_vectors: list[NDArray[np.float64]] = []
        self._seen_vector_count = 0
        self._random = random.Random(0)
        self._cluster_id_by_centroid_index: dict[int, int] = {}

    def prepare_batch(self, batch: EventBatch) -> None:
        for event in batch.events:
            with suppress(EventError):  # Reported in `handle`.
                vector, norm = self._get_vector_and_norm(event)
                self._seen_vector_count += 1
                if len(self._sample_vectors) < max(MAX_SAMPLE_VECTORS, self.action.clusters or 0):
                    self._sample_vectors.append(np.array(vector, dtype=float) / norm)
                elif (index := self._random.randrange(self._seen_vector_count)) < len(self._sample_vectors):
                    self._sample_vectors[index] = np.array(vector, dtype=float) / norm

    def handle(self, event: Event) -> None:
        vector, norm = self._get_vector_and_norm(event)
        # The nearest centroid c of the unit vector v has the largest c·v - |c|²/2.
        scores = self._centroids @ np.array(vector, dtype=float) / norm - self._centroid_half_squared_norms
        self._target_field.set(
            event,
            self._cluster_id_by_centroid_index.setdefault(
                int(scores.argmax()), len(self._cluster_id_by_centroid_index)
            ),
        )

    def _get_vector_and_norm(self, event: Event) -> tuple[list[float], float]:
        """The norm of a zero vector is given as 1."""
        value, name = self._source_field.get_required(event), self._source_field.name
        if type(value) is not list or not value or not NUMBER_TYPES.issuperset(map(type, value)):
            raise EventError(f"`{name}` is not an array of numbers.")
        if self._sample_vectors and len(value) != len(self._sample_vectors[0]):
            raise EventError(
                f"`{name}` has {len(value)} numbers, but the first vector had {len(self._sample_vectors[0])}."
            )
        try:
            return value, math.hypot(*value) or 1
        except OverflowError:
            raise EventError(f"`{name}` contains a number that is too large.") from None

    @cached_property
    def _centroid_half_squared_norms(self) -> NDArray[np.float64]:
        return np.asarray((self._centroids**2).sum(axis=1) / 2)

    @cached_property
    def _centroids(self) -> NDArray[np.float64]:
        points = np.array(self._sample_vectors)
        distinct_count = len(np.unique(points.round(9), axis=0))
        candidate_counts = range(2, min(MAX_AUTOMATIC_CLUSTERS, distinct_count, len(points) - 1) + 1)
        cluster_counts = (
            [min(self.action.clusters, distinct_count)]
            if self.action.clusters
            else candidate_counts or [distinct_count]
        )
        models = [KMeans(count, n_init=10, random_state=0).fit(points) for count in cluster_counts]
        best_model = (
            models[0] if len(models) == 1 else max(models, key=lambda model: silhouette_score(points, model.labels_))
        )
        return np.asarray(best_model.cluster_centers_)
