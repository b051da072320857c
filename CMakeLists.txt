# colcon runs this directly; pip runs it through setup.py.
cmake_minimum_required(VERSION 3.20)
project(kemo_ros)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)

set(message_dependencies builtin_interfaces sensor_msgs std_msgs)
foreach(package IN LISTS message_dependencies)
  find_package(${package} REQUIRED)
endforeach()

# The ROS wheels export include directories of the machine that built them. sensor_msgs brings the last two.
foreach(package IN LISTS message_dependencies ITEMS geometry_msgs service_msgs)
  set(target ${package}::${package}__rosidl_generator_py)
  get_property(directories TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  list(FILTER directories EXCLUDE REGEX "/python/cp3")
  set_property(TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${directories})
endforeach()

file(GLOB messages RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(kemo_ros ${messages} DEPENDENCIES ${message_dependencies})

# CMake refuses to export the headers of a Python that lives in the source tree, as .venv-lerobot's does.
get_property(directories TARGET kemo_ros__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
list(TRANSFORM directories REPLACE "^/.*" "$<BUILD_INTERFACE:\\0>")
set_property(TARGET kemo_ros__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${directories})

# The message generator has already claimed ament_python_install_package(kemo_ros).
# The exclusions are what an editable pip install leaves in the source tree.
install(DIRECTORY kemo_ros/ DESTINATION "${PYTHON_INSTALL_DIR}/kemo_ros"
  PATTERN "__pycache__" EXCLUDE
  PATTERN "*.pyc" EXCLUDE
  PATTERN "*.so" EXCLUDE
  PATTERN "msg/*" EXCLUDE)
install(DIRECTORY config models DESTINATION "${PYTHON_INSTALL_DIR}/kemo_ros/share")

file(GLOB launch_files CONFIGURE_DEPENDS launch/*.launch.py)
install(FILES ${launch_files} DESTINATION share/kemo_ros/launch)
install(FILES plugin.xml DESTINATION share/kemo_ros)

set(KEMO_PYTHON "${Python3_EXECUTABLE}" CACHE STRING "Shell word naming the executables' interpreter")

function(install_executable name destination module argument)
  # --symlink-install links to this file, so it must be executable itself.
  configure_file(scripts/executable.in executables/${name} @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS "${PROJECT_BINARY_DIR}/executables/${name}" DESTINATION ${destination})
endfunction()

install_executable(kemo bin kemo_ros.cli.main "")
foreach(node supervisor sim replay camera leader arms event_detector keyframe_memory policy controller recorder
    video reporter)
  install_executable(${node} lib/kemo_ros kemo_ros.nodes.main "'${node}'")
endforeach()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
