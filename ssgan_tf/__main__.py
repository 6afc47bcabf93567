from ssgan_tf.cli.main import main

main()
