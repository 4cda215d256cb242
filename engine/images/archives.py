"""Where the image data sets are downloaded from."""

from engine.downloads import Download

CIFAR10 = Download(
    "cifar-10-binary.tar.gz",
    "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
    "md5:c32a1d4ab5d03f1284b67883e8d87530",
    170_052_171,
)
TINY_IMAGENET = Download(
    "tiny-imagenet-200.zip",
    "http://cs231n.stanford.edu/tiny-imagenet-200.zip",
    "md5:90528d7ca1a48142e341f4ef8d21d0de",
    248_100_043,
)
DOWNLOADS = {
    "cifar10": CIFAR10,
    "tiny-imagenet": TINY_IMAGENET,
    "food101": Download(
        "food-101.tar.gz",
        "http://data.vision.ee.ethz.ch/cvl/food-101.tar.gz",
        "md5:85eeb15f3717b99a5da872d97d918f87",
        5_000_000_000,
    ),
    "stl10": Download(
        "stl10_binary.tar.gz",
        "http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz",
        "md5:91f7769df0f17e558f3565bffb0c7dfb",
        2_650_000_000,
    ),
}
