"""How the commands of each page of the manual are run."""

from dataclasses import dataclass, field


@dataclass
class Page:
    before: str = ""  # a script that makes what the page takes for granted
    added: dict[str, str] = field(default_factory=dict)  # to a command, to make it short
    replaced: dict[str, str] = field(default_factory=dict)


# Commands that cannot run here, by a part of their text.
NOT_RUN = {
    "DIR": "a synopsis",
    "sbatch ": "scripts/slurm-check runs it",
    "mpirun ": "tests/ranks runs it on fewer ranks",
    "torchrun ": "tests/ranks sets its variables",
    "RANK=": "it needs two machines",
    "WORLD_SIZE=": "it needs two machines",
    "tensorboard --logdir": "it is a server",
    "wandb": "tests/wandb runs it against its own server",
    "WANDB_": "tests/wandb runs it against its own server",
    "sync runs/first": "tests/wandb runs it against its own server",
    "asterisk": "it needs a corpus; the lists have stand-ins",
    "all.jsonl": "it needs that corpus",
    "fashion": "it needs Fashion-MNIST",
    "exp/epoch-": "tests/interop makes such files with PyTorch",
    "resnet50.pth": "tests/interop makes such a file with PyTorch",
}

SHORT = "--set train.steps=4 --set checkpoint.every=1 --set checkpoint.keep=0 "
MEAN = SHORT + "--set averaging.0.every=1 "
SAMPLE = (
    "--set predict.num_inference_steps=[1,1,1] --set predict.video_num_inference_steps=[1,1,1] "
)
CLIP = SAMPLE + "--set predict.height=64 --set predict.width=64 --set predict.temp=2 "
FRAMES = "--set dataset.height=64 --set dataset.width=64 --set dataset.frames=9 "
PUBLISHED = {
    "predict": CLIP,
    "prepare": FRAMES,
    "train": SHORT + "--set model.max_temporal_length=2 --set model.latent_size=null ",
}
PREPARE = (
    "trainhost prepare --config examples/published/pyramid-flow-prepare.json --output {} "
    "--set model.pretrained=pyramid-flow-miniflux --set dataset.path=my-clips\n"
)


def config(text):
    return f"echo '{text}' >run.json\n"


def data(plugin, path):
    return config(f'{{"dataset": {{"plugin": "{plugin}", "path": "{path}"}}}}')


PAGES = {
    "README": Page(added={"train": SHORT}, replaced={"$PWD/build": "$BUILD_DIR"}),
    "data-tools": Page(data("video", "my-clips")),
    "dit": Page(added={"predict": SAMPLE}),
    "eeg-data": Page(config('{"dataset": {"plugin": "eeg", "path": "recordings", "length": 128}}')),
    "fine-tuning": Page(added=PUBLISHED),
    "installing": Page("cp build/tests/plugins/line.so mine.so"),
    "latents-data": Page(PREPARE.format("prepared") + data("latents", "prepared"), PUBLISHED),
    "logging": Page(
        "for run in shapes small large; do trainhost --config run.json --output runs/$run; done"
    ),
    "lora": Page(
        PREPARE.format("latents")
        + config('{ JSON_BLOCK, "dataset": {"plugin": "latents", "path": "latents"}}'),
        PUBLISHED,
    ),
    "plugins": Page(
        "cat >net.c <<'END'\nC_BLOCK\nEND",
        replaced={"cd my_net": "pushd my_net", "cc -shared": "popd; cc -shared"},
    ),
    "porting": Page(
        "mkdir case; trainhost --config run.json --output run; cp run/config.json run.json\n"
        "trainhost data --config run.json --count 1 --output look\n"
        "cp run/model.safetensors case/weights.safetensors\n"
        "cp look/*.safetensors case/batch.safetensors\n"
        "trainhost grad --config run.json --weights run --batch case/batch.safetensors "
        "--out case/expected.safetensors"
    ),
    "speech-data": Page(data("speech", "data/train")),
    "training": Page("cp examples/dit.json run.json"),
    "transcribing": Page(added={"train": MEAN}),
    "video-vae": Page(
        "echo 'JSON_BLOCK' >vae.json",
        replaced={"bird.mp4": "bird.mp4 " + FRAMES, "=encoder": "=decoder"},
    ),
    "videomae": Page(replaced={"CLIPS": "my-clips"}),
    "weights": Page(
        "trainhost --config examples/zipformer.json --output runs/demo "
        "--set dataset.path=train.tar --set validation.dataset.path=test.tar "
        "--plugin ema --set averaging.0.every=1\n"
        "trainhost weights convert runs/demo epoch-30.pt\n"
        "trainhost --config examples/videomae.json --set dataset.path=my-clips "
        "--output runs/videomae\n"
        "cp runs/videomae/config.json run.json",
        replaced={"--from 8000": "--from 2"},
    ),
    "zipformer": Page(
        "trainhost --config examples/zipformer.json --output runs/first "
        "--set dataset.path=train.tar\n"
        "trainhost weights convert runs/first pretrained.pt\n"
        'sed \'s|"output": "."|"output": "runs/mine"|\' runs/first/config.json >mine.json',
        {"train": MEAN},
    ),
}
