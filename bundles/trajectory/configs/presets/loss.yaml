# What each value of --loss changes in train.yaml.
club: {}
ce: {loss_def#_target_: {from: CLUBLoss, to: HorizonCrossEntropyLoss}}
mtl: {loss_def#_target_: {from: CLUBLoss, to: MTLLoss}}
focal: {loss_def#_target_: {from: CLUBLoss, to: HorizonFocalLoss}}
adaptive_focal: {loss_def#_target_: {from: CLUBLoss, to: AdaptiveFocalLoss}}
