"""Build for pip. Where the ROS wheels exist, this runs CMakeLists.txt and packs what it installs."""

import os
import platform
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
# Must agree with the markers in pyproject.toml.
HAS_ROS_WHEELS = sys.platform == "linux" and platform.machine() == "x86_64"
# What ROS looks for under its prefix, which is the virtual environment.
PREFIX_FILES = (
    "lib/*.so",
    "lib/kemo_ros/*",
    "share/ament_index/resource_index/*/kemo_ros",
    "share/kemo_ros/package.xml",
    "share/kemo_ros/plugin.xml",
    "share/kemo_ros/launch/*",
    "share/kemo_ros/msg/*",
)


def replace_tree(source: Path, target: Path) -> None:
    """Copy a folder, leaving nothing of an earlier build's copy."""
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))


def cmake_install(stage: Path) -> None:
    """Build against the ROS wheels of the build environment and install into `stage`."""
    ros = Path(distribution("ros-std-msgs").locate_file("../../..")).resolve()
    # Replaces the prefixes of any sourced ROS install, whose libraries would not match the wheels.
    env = os.environ | {"AMENT_PREFIX_PATH": str(ros), "CMAKE_PREFIX_PATH": str(ros)}
    options = [
        "-DCMAKE_BUILD_TYPE=Release",
        "-DBUILD_TESTING=OFF",
        f"-DCMAKE_INSTALL_PREFIX={stage}",
        f"-DPython3_EXECUTABLE={sys.executable}",
        "-DPYTHON_INSTALL_DIR=python",
        # A wheel cannot know where it will be installed.
        '-DKEMO_PYTHON=$(dirname "$0")/../../bin/python',
    ]
    jobs = str(len(os.sched_getaffinity(0)))
    # Never reused: CMake's cache would point into a build environment that pip has since deleted.
    with TemporaryDirectory() as build:
        subprocess.run(["cmake", "-S", ROOT, "-B", build, "-Wno-dev", *options], env=env, check=True)
        subprocess.run(["cmake", "--build", build, "-j", jobs, "--target", "install"], env=env, check=True)


class BuildPy(build_py):
    """Adds the folders that `kemo_ros.resources` looks for."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            for name in ("config", "models"):
                replace_tree(ROOT / name, Path(self.build_lib, "kemo_ros", "share", name))


class BuildRos(build_ext):
    """Adds the generated messages, the node executables, the launch files and the ament index."""

    def run(self) -> None:
        stage = Path(self.build_temp, "stage").resolve()
        shutil.rmtree(stage, ignore_errors=True)
        cmake_install(stage)

        built = stage / "python" / "kemo_ros"
        package = Path(ROOT if self.editable_mode else self.build_lib, "kemo_ros")
        replace_tree(built / "msg", package / "msg")
        for module in built.glob("*.so"):
            # Named for this Python, so that editable installs of two versions can share a source tree.
            self.copy_file(module, package / self.get_ext_filename(module.stem))

        self.distribution.data_files = [
            (str(path.parent.relative_to(stage)), [str(path)])
            for pattern in PREFIX_FILES
            for path in sorted(stage.glob(pattern))
        ]
        if self.editable_mode:
            # An editable build installs its data files before it builds extensions.
            install_data = self.get_finalized_command("install_data")
            install_data.data_files = self.distribution.data_files
            install_data.run()


setup(
    version=ElementTree.parse(ROOT / "package.xml").findtext("version"),
    cmdclass={"build_py": BuildPy, "build_ext": BuildRos},
    # Never compiled: it makes setuptools run BuildRos and tag the wheel for this platform.
    ext_modules=[Extension("kemo_ros.messages", sources=[])] if HAS_ROS_WHEELS else [],
)
