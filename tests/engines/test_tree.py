"""The nodes of a prefix tree."""

from hypothesis import given
from hypothesis import strategies as st

from senselens.engines.tree import grow


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=8))
def test_a_tree_has_one_node_for_each_distinct_prefix(sequences):
    tree = grow(sequences, [0] * len(sequences))
    prefixes = {tuple(sequence[:end]) for sequence in sequences for end in range(1, len(sequence) + 1)}
    assert len(tree.tokens) == len(prefixes)
    for sequence, nodes in zip(sequences, tree.tails, strict=True):
        assert list(tree.tokens[nodes]) == sequence
        assert list(tree.positions[nodes]) == list(range(len(sequence)))
        assert [node for node in range(nodes[-1] + 1) if nodes[-1] < tree.end[node]] == list(nodes)
