"""The MuJoCo bench: arms, scene, tasks and scripted demonstrations."""
