cmake_minimum_required(VERSION 3.20)
project(gpt LANGUAGES C)

find_package(Trainhost REQUIRED)
trainhost_add_plugin(gpt SOURCES gpt.c)
trainhost_add_plugin(text SOURCES text.c)
