# Uniform from -5 to 5, where test functions are usually started.
defaults: [uniform, _self_]
span: [-5.0, 5.0]
