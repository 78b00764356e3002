"""Print where ITK, and so 3D Slicer, places an image file: `python itk_geometry.py FILE`.

ITK takes a picture's spacing from its resolution and a radiograph's origin from its tags, by rules of its own. Its
DICOM library can abort on a damaged file, so the server asks in a process apart.
"""

import json
import sys

if __name__ == "__main__":
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(sys.argv[1])
    reader.ReadImageInformation()
    geometry = {
        "size": reader.GetSize(),
        "spacing": reader.GetSpacing(),
        "origin": reader.GetOrigin(),
        "direction": reader.GetDirection(),
    }
    print(json.dumps(geometry))
