"""The hyperparameters of one Adam candidate."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class AdamHyperparameters:
    rank: int = 32
    n_basis: int = 33  # the maximum for a numeric feature
    depth_exponent: float = 0.6  # a node's scale is 2 ** (-depth_exponent * depth)
    level_prior_count: float = 100.0  # rows that give a level without a main effect half weight
    factor_scale: float = 1.0  # root sum of squares of a term's initial gains
    gain_log_std: float = 0.7  # of the initial gain of each (feature, term)
    main_effect_exponent: float = 0.0  # lowers the initial gain of a feature with no main effect
    init_std: float = 0.5  # of the nodes
    term_weight_scale: float = 1.0  # larger weights need smaller factors, so fewer interactions
    learning_rate: float = 0.08  # of the nodes
    term_gain_learning_rate: float = 0.04
    feature_gain_learning_rate: float = 0.02
    term_weight_learning_rate: float = 0.02  # also that of the intercepts
    restart_factor: float = 1.0  # on all learning rates, each time they rise again after a decay
    weight_decay: float = 0.01  # of the nodes at depth 0
    weight_decay_depth_exponent: float = 0.3
    term_gain_weight_decay: float = 0.05
    epsilon: float = 1e-3
    batch_size_factor: float = 1.0
    averaging_window: float = 0.15  # as a fraction of the steps taken
    feature_dropout: float = 0.0
    term_dropout: float = 0.0
    input_noise: float = 0.0  # standard deviation, as a fraction of a feature's knot spans
    noise_exponent: float = 0.0  # noise variances scale as relative_validation_loss ** this
    label_smoothing: float = 0.0
    range_penalty: float = 0.3  # on swap-noise predictions outside the range of the real ones
