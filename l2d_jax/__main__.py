from l2d_jax.cli.main import console

console()
