"""The resnet plugin against timm, on its published weights, and against torchvision."""

import safetensors.torch
import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download
from program import trainhost

PUBLISHED = "resnet50.a1_in1k"
NORMALISE = torchvision.transforms.Normalize(
    timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
)


def pictures(height, width):
    torch.manual_seed(0)
    smooth = torch.nn.functional.interpolate(
        torch.rand(2, 3, 9, 9), (height, width), mode="bicubic"
    )
    return (255 * smooth + 10 * torch.randn(smooth.shape)).clamp(0, 255).byte()


def assert_same_features(weights, options, image, expected):
    safetensors.torch.save_file({"image": image.permute(0, 2, 3, 1).contiguous()}, "in.safetensors")
    trainhost(
        f"predict --plugin resnet {options} --weights {weights} --batch in.safetensors --output out"
    )
    ours = safetensors.torch.load_file("out/prediction.safetensors")["features"]
    assert ours.shape == expected.shape
    assert (ours - expected).norm() < 1e-5 * expected.norm()


@torch.no_grad()
def test_layer2_equals_timms_on_the_published_weights():
    weights = hf_hub_download(f"timm/{PUBLISHED}", "model.safetensors")
    model = timm.create_model(PUBLISHED, pretrained=True, features_only=True, out_indices=[2])
    image = pictures(224, 224)
    assert_same_features(weights, "", image, model.eval()(NORMALISE(image / 255))[0])


@torch.no_grad()
def test_every_layer_equals_torchvisions_at_odd_sizes():
    image = pictures(75, 50) / 255
    model = torchvision.models.resnet50()
    model(NORMALISE(image))  # moves the statistics away from 0 and 1
    torch.save(model.state_dict(), "resnet50.pth")
    layers = torch.nn.Sequential(*list(model.eval().children())[:-2])
    assert_same_features("resnet50.pth", "--set model.layers=4", image, layers(NORMALISE(image)))
