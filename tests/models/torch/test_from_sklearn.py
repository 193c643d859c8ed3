import pytest
import torch
from sklearn.neural_network import MLPClassifier, MLPRegressor

from datablame import Study
from tests import examples
from tests.oracles import nets
from tests.small_networks import KINDS, assert_close


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "mlp"), [(2, MLPClassifier), (3, MLPClassifier), ("numbers", MLPRegressor)])
def test_scikit_learn_mlps_score_as_the_same_weights_in_torch(kind, mlp):
    train, test = examples.problem(kind)
    model = mlp(hidden_layer_sizes=[5], activation="tanh", alpha=0, random_state=0, max_iter=50).fit(*train)
    net = nets.mlp(3, KINDS[kind]).double()
    for layer, matrix, bias in zip(net[::2], model.coefs_, model.intercepts_, strict=True):
        layer.load_state_dict({"weight": torch.tensor(matrix.T), "bias": torch.tensor(bias)})
    assert_close(Study(model, train, test).influence("trak").values, Study(net, train, test).influence().values)
