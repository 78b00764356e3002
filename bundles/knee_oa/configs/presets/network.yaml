# What each value of --network changes in train.yaml.
climat: {}
climat_v1: {loss: ce, network_def#version: 1}
fcn: {loss: ce, network_def#_target_: {from: CLIMAT, to: FCNForecaster, without: [version, depths, heads, mlp_width]}}
gru: {loss: ce, network_def#_target_: {from: CLIMAT, to: GRUForecaster, without: [version, depths, heads, mlp_width]}}
lstm: {loss: ce, network_def#_target_: {from: CLIMAT, to: LSTMForecaster, without: [version, depths, heads, mlp_width]}}
mmtf: {loss: ce, network_def#_target_: {from: CLIMAT, to: MMTFForecaster, without: [version, depths]}}
reformer: {loss: ce, network_def#_target_: {from: CLIMAT, to: ReformerForecaster, without: [version, depths]}}
informer: {loss: ce, network_def#_target_: {from: CLIMAT, to: InformerForecaster, without: [version, depths]}}
autoformer: {loss: ce, network_def#_target_: {from: CLIMAT, to: AutoformerForecaster, without: [version, depths]}}
