from l2d_jax.cli.main import main

main()
