# The six benchmarks, whole and zero-shot. They come from the hub, or with `--config data_dir=FOLDER` from files.
stages: [accuracy]
models: [gpt-neo-125m]
tasks: [piqa, winogrande, hellaswag, storycloze, boolq, openbookqa]
finetune: []
