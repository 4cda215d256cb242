"""The networks that the image tasks offer."""

from collections import OrderedDict
from typing import Any

from torch import Tensor, nn

from engine.ensemble.architecture import ConvNet, Stackable


class Residual(Stackable):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.module = nn.Sequential(*layers)

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + self.module(inputs)


class Scale(Stackable):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs * self.factor


class BasicBlock(Stackable):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1, _ = _convolution(before, after, stride=stride)
        self.conv2, self.bn2, _ = _convolution(after, after)
        self.downsample = nn.Identity() if stride == 1 else _convolution(before, after, 1, stride, 0)[:2]

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.bn1(self.conv1(inputs)).relu_()
        return (self.bn2(self.conv2(hidden)) + self.downsample(inputs)).relu_()


def _convolution(before: int, after: int, size: int = 3, stride: int = 1, padding: int = 1) -> Any:
    return nn.Sequential(
        nn.Conv2d(before, after, size, stride, padding, bias=False), nn.BatchNorm2d(after), nn.ReLU(True)
    )


def small_cnn(classes: int, channels: int = 3) -> nn.Module:
    return ConvNet(
        *(_convolution(before, after, stride=2) for before, after in ((channels, 16), (16, 32), (32, 64))),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(256, classes),
    )


def resnet9(classes: int, channels: int = 3) -> nn.Module:
    """EasyDUB's, with the names that its checkpoints use."""
    return ConvNet(
        _convolution(channels, 64),
        _convolution(64, 128, 5, stride=2, padding=2),
        Residual(_convolution(128, 128), _convolution(128, 128)),
        _convolution(128, 256),
        nn.MaxPool2d(2),
        Residual(_convolution(256, 256), _convolution(256, 256)),
        _convolution(256, 128, padding=0),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(128, classes, bias=False),
        Scale(0.2),
    )


def resnet18(classes: int, channels: int = 3) -> nn.Module:
    """For small images: a 3×3 stem without pooling. Weights have torchvision's names."""
    stages = {
        f"layer{number}": nn.Sequential(BasicBlock(before, after, after // before), BasicBlock(after, after, 1))
        for number, (before, after) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], start=1)
    }
    stem = dict(zip(("conv1", "bn1", "relu"), _convolution(channels, 64), strict=True))
    end = {"avgpool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(512, classes)}
    return ConvNet(OrderedDict(stem | stages | end))
