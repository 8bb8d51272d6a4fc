# The six benchmarks, whole and zero-shot. They come from the hub, or with `--config data_dir=FOLDER` from files.
stages: [accuracy]
limit: null
sample: null
precision: float32
shots: [0]
models: [gpt-neo-125m]
tasks: [piqa, winogrande, hellaswag, storycloze, boolq, openbookqa]
finetune: []
