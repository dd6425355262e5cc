cmake_minimum_required(VERSION 3.25)
project(Static LANGUAGES C)

set(MODEL_OBJECT model.o CACHE FILEPATH "What kiln-compile --emit obj -o model.o wrote")
find_package(Kiln 0.1 REQUIRED)

add_executable(predict Predict.c ${MODEL_OBJECT})
target_link_libraries(predict PRIVATE Kiln::runtime_static -static)
