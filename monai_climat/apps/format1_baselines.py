"""The baselines of format 1 bundles."""

from collections.abc import Mapping

import numpy as np


def upgrade_baselines(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays of one format 1 `Baselines`, with each fold's arrays of tree nodes as a LightGBM model."""
    kept = {name: array for name, array in arrays.items() if not name.startswith("trees")}
    folds = [name.removesuffix("bias") for name in arrays if name.endswith("_bias")]
    return kept | {"trees": np.array([_lightgbm_text(arrays, fold) for fold in folds], dtype=bytes)}


def _lightgbm_text(arrays: Mapping[str, np.ndarray], fold: str) -> str:
    """LightGBM wants a tree for every class in each round, so the other classes get a leaf of 0."""
    bias = arrays[fold + "bias"].clip(min=-1e4)
    trees = [f"num_leaves=1\nnum_cat=0\nleaf_value={value}" for value in bias]
    for index, own_class in enumerate(arrays[fold + "tree_class"]):
        # A leaf pointed at itself. Here each node has a leaf of its own, and a negative child -1 - n means leaf n.
        nodes = np.arange(arrays[fold + "left"].shape[1])
        left, right = (arrays[fold + side][index] for side in ("left", "right"))
        fields = {
            "split_feature": arrays[fold + "feature_idx"][index],
            "threshold": arrays[fold + "num_threshold"][index].clip(max=1e300),
            "decision_type": 8 + 2 * arrays[fold + "missing_go_to_left"][index],  # 8: NaN is missing; 2: it goes left
            "left_child": np.where(left > nodes, left, -1 - nodes),
            "right_child": np.where(right > nodes, right, -1 - nodes),
            "leaf_value": np.append(arrays[fold + "value"][index], 0),
        }
        lines = [f"{name}={' '.join(map(str, values))}" for name, values in fields.items()]
        tree = "\n".join([f"num_leaves={len(nodes) + 1}\nnum_cat=0", *lines])
        trees += [tree if other == own_class else "num_leaves=1\nnum_cat=0\nleaf_value=0" for other in range(len(bias))]
    width = len(arrays["centre"]) + 1
    header = (
        f"tree\nnum_class={len(bias)}\nnum_tree_per_iteration={len(bias)}\nlabel_index=0\nmax_feature_idx={width - 1}\n"
        f"objective=multiclass num_class:{len(bias)}\nfeature_names={' x' * width}\nfeature_infos={' none' * width}\n\n"
    )
    return header + "".join(f"Tree={index}\n{tree}\n\n\n" for index, tree in enumerate(trees)) + "end of trees\n"
