"""The built-in models: each name, and its class as `module:Class` inside this package."""

BUILT_IN = {
    "native.popular": "native.popular:Popular",
    "native.random": "native.random:Random",
    "native.bias": "native.bias:Bias",
}
