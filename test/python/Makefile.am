EXTRA_DIST += \
    test/python/checkpoint_v1.safetensors \
    test/python/cluster.py \
    test/python/interrupters.py \
    test/python/replay_model.py \
    test/python/stalled_fill.py \
    test/python/test_python_arrays.py \
    test/python/test_python_backend.py \
    test/python/test_python_buffer.py \
    test/python/test_python_checkpoints.py \
    test/python/test_python_cluster.py \
    test/python/test_python_crowds.py \
    test/python/test_python_ctrl_c.py \
    test/python/test_python_interop.py \
    test/python/test_python_interrupts.py \
    test/python/test_python_package.py \
    test/python/test_python_replay.py \
    test/python/test_python_replay_input.py \
    test/python/test_python_replay_writers.py \
    test/python/test_python_ring.py \
    test/python/test_python_sb3.py \
    test/python/test_python_shareable.py \
    test/python/test_python_torchrl.py
