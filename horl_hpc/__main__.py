from horl_hpc.cli.main import main

if __name__ == "__main__":
    main()
