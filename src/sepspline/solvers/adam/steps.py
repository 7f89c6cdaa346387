"""The task that advances one Adam fit on one shard."""

from dataclasses import dataclass

import numpy as np

from sepspline.execution.passes import Pass
from sepspline.execution.shard import Shard
from sepspline.kernels.adam import BatchWorkspace, Regularization, run_adam_steps
from sepspline.kernels.adam_update import NodeGraph, UpdateRule, UpdateWorkspace
from sepspline.kernels.layout import Array, aligned_copy, aligned_zeros, new_workspace
from sepspline.kernels.shapes import POOL_ROWS


@dataclass(frozen=True)
class AdamState:
    """All that a fit needs to resume."""

    values: Array  # (3, S, R); see `kernels.adam_update`
    average: Array  # of the parameters
    step: int = 0
    loss: float = 0.0  # the mean training loss of the last task


@dataclass(frozen=True)
class StepPlan:
    """The steps from `first_step` to the next checkpoint."""

    pass_spec: Pass
    graph: NodeGraph
    rule: UpdateRule
    regularization: Regularization
    batch_size: int
    first_step: int
    rate_factors: Array  # one for each step
    max_task_steps: int
    is_sharded: bool  # whether a task must end after one epoch on its shard

    @property
    def stop_step(self) -> int:
        return self.first_step + len(self.rate_factors)


def advance_state(shard: Shard, state: AdamState, plan: StepPlan, seed: int) -> AdamState:
    """Take up to `plan.max_task_steps` steps towards the checkpoint."""
    layout, code, folds = plan.pass_spec
    if state.step >= plan.stop_step or not len(row_order := shard.indices(folds)):
        return state
    batch_size = min(plan.batch_size, len(row_order))
    n_steps = plan.max_task_steps
    if plan.is_sharded:
        n_steps = min(n_steps, len(row_order) // batch_size)
    rate_factors = plan.rate_factors[state.step - plan.first_step :][:n_steps].copy()
    work = new_workspace(layout)
    batch = BatchWorkspace(
        row_order=row_order,
        counters=aligned_copy(np.array([seed + state.step, 0])),
        factor_shifts=aligned_zeros(work.addresses.shape, np.float32),
        prediction_range=aligned_copy(np.outer([np.inf, -np.inf], np.ones(layout.n_outputs))),
        source_rows=aligned_zeros((1, len(layout.wide)), np.int32),
        shape_buffer=aligned_zeros((POOL_ROWS, len(plan.regularization.shapes.masses)), float),
    )
    node_shape = len(plan.graph.leaves), layout.rank
    update = UpdateWorkspace(
        node_values=aligned_zeros(node_shape, np.float32),
        node_gradients=aligned_zeros(node_shape, np.float32),
        gains=aligned_zeros(plan.rule.initial_gains.shape, np.float32),
        parameters=aligned_zeros(state.average.shape, np.float32),
        gradient=aligned_zeros(state.average.shape, np.float32),
    )
    values = aligned_copy(state.values)
    average = aligned_copy(state.average)
    loss = run_adam_steps(
        layout,
        code,
        shard.rows,
        work,
        plan.graph,
        plan.rule,
        plan.regularization,
        batch,
        update,
        values,
        average,
        rate_factors,
        state.step,
        batch_size,
    )
    return AdamState(values, average, state.step + len(rate_factors), float(loss))
